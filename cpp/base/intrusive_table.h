// A hash table that links its members through their own `hash` and `next_in_table` fields, so that
// a probe costs one mask and an insertion no allocation. It does not own them.
#pragma once

#include <cstdint>
#include <vector>

namespace sotguard {

template <typename T>
class IntrusiveTable {
 public:
  // The first member with this hash for which `accept` is true, or null.
  template <typename Accept>
  T* Find(uint64_t hash, Accept accept) const {
    for (T* member = slots_[hash & mask_]; member != nullptr; member = member->next_in_table) {
      if (member->hash == hash && accept(*member)) return member;
    }
    return nullptr;
  }

  void Insert(T* member) {
    if (size_ > mask_) Grow();
    Link(member);
    ++size_;
  }

  void Erase(T* member) {
    for (T** link = &slots_[member->hash & mask_]; *link; link = &(*link)->next_in_table) {
      if (*link != member) continue;
      *link = member->next_in_table;
      --size_;
      return;
    }
  }

  template <typename Visit>
  void ForEach(Visit visit) const {
    for (T* member : slots_) {
      for (; member != nullptr; member = member->next_in_table) visit(*member);
    }
  }

 private:
  void Link(T* member) {
    member->next_in_table = slots_[member->hash & mask_];
    slots_[member->hash & mask_] = member;
  }

  void Grow() {
    std::vector<T*> old(slots_.size() * 2);
    old.swap(slots_);
    mask_ = slots_.size() - 1;
    for (T* member : old) {
      while (member != nullptr) {
        T* next = member->next_in_table;
        Link(member);
        member = next;
      }
    }
  }

  std::vector<T*> slots_ = std::vector<T*>(4);
  size_t mask_ = 3;
  size_t size_ = 0;
};

}  // namespace sotguard
