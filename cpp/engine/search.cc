// Finds the oldest entry that hits, by always taking the branch that could lead to the oldest.
#include <algorithm>

#include "base/hash.h"
#include "engine/runner.h"

namespace sotguard {

class Search {
 public:
  Search(const Program& program, const Frame& frame)
      : program_(program), runner_(frame), serial_limit_(program.next_serial_) {}

  // The entry that hits, or null.
  [[gnu::always_inline]] Node* Run(bool& failed) {
    Node* node = Descend(program_.root_);
    for (;;) {
      if (node == nullptr && has_workspace()) node = Backtrack();
      if (node == nullptr) return nullptr;
      int answer = 1;
      if (node->kind == Node::kEntry) {
        if (runner_.workspace_in_use() == nullptr) return node;
        answer = Confirm(*node);
        if (answer == 1) return node;
        node = nullptr;
      } else if (node->kind == Node::kSwitch && !node->branches) {
        node = Descend(*node);
      } else if (Node* child = node->forecast.expected(); child && runner_.HitsByReplay(*child)) {
        // Children with other hashes accept other values, so the switch need not be asked.
        node->forecast.NoteExpectedChoice(child->forecast);
        node = Take(child) != nullptr ? Descend(*child) : nullptr;
      } else if (answer = runner_.Pass(*node); answer != 1) {
        node = nullptr;
      } else {
        node = node->kind == Node::kRun ? Descend(*node) : Switch(*node, answer);
      }
      failed = answer < 0;
      if (failed) return nullptr;
    }
  }

  bool has_workspace() const { return runner_.workspace_in_use() != nullptr; }
  void Finish() { runner_.ReturnWorkspace(); }

 private:
  // `child` if nothing that waits could be older, else null.
  [[gnu::always_inline]] Node* Take(Node* child) {
    const Workspace* space = runner_.workspace_in_use();
    // Without a workspace no user code has run, so no chain is newer than the lookup.
    if (space == nullptr || child == nullptr) return child;
    if (child->serial >= serial_limit_) return nullptr;
    if (space->branches.empty() || child->serial < space->branches[0].serial) return child;
    Postpone(*child->parent, child->serial, false);
    return nullptr;
  }

  [[gnu::always_inline]] Node* Descend(Node& parent) {
    return parent.branches ? Fork(parent) : Take(parent.next);
  }

  // While nothing waits, a child that one replay settles spares the lookup a workspace.
  [[gnu::noinline]] Node* Fork(Node& parent) {
    for (auto next = parent.children.begin(); next != parent.children.end();) {
      Node* child = PastIdleSwitch((next++)->second.get());
      const bool is_last = next == parent.children.end();
      if (is_last) return Take(child);
      if (!has_workspace()) {
        if (child->kind == Node::kEntry) return child;
        if (runner_.MissesByReplay(*child)) continue;
        const bool ends_in_oldest = child->kind == Node::kRun && child->next != nullptr &&
                                    child->next->kind == Node::kEntry &&
                                    child->next->serial < next->first;
        if (ends_in_oldest && !child->branches && runner_.HitsByReplay(*child)) return child->next;
      }
      Postpone(parent, next->first, true);
      return Take(child);
    }
    return nullptr;
  }

  [[gnu::noinline]] Node* Switch(Node& node, int& answer) {
    const py::object operand = runner_.Operand(node);
    if (!operand) answer = -1;
    if (!operand || node.next == nullptr) return nullptr;
    const Node& any = *node.next;
    const std::optional<uint64_t> hash = any.tests[any.begin]->predicate->HashValue(operand.ptr());
    if (!hash) {
      node.forecast.LoseTrack();
      return Descend(node);
    }
    Node* oldest = nullptr;
    int candidates = 0;
    program_.edges_.Find(Mix(*hash, &node), [&](Node& child) {
      if (child.parent != &node) return false;
      ++candidates;
      Node* other = &child;
      if (oldest == nullptr || child.serial < oldest->serial) std::swap(oldest, other);
      if (other != nullptr) Postpone(node, other->serial, false);
      return false;
    });
    candidates == 1 ? node.forecast.NoteChoice(oldest, oldest->forecast)
                    : node.forecast.LoseTrack();
    return Take(oldest);
  }

  [[gnu::noinline]] void Postpone(Node& parent, uint64_t serial, bool with_siblings) {
    Workspace& space = runner_.workspace();
    space.visited.emplace_back(&parent);
    Push({serial, &parent, with_siblings, user_code_epoch, space.doubted});
  }

  void Push(const Branch& branch) {
    if (branch.serial >= serial_limit_) return;
    std::vector<Branch>& branches = runner_.workspace().branches;
    branches.push_back(branch);
    std::push_heap(branches.begin(), branches.end());
  }

  [[gnu::noinline]] Node* Backtrack() {
    Workspace* space = runner_.workspace_in_use();
    while (!space->branches.empty()) {
      std::pop_heap(space->branches.begin(), space->branches.end());
      Branch branch = space->branches.back();
      space->branches.pop_back();
      // Looked up anew, as user code may have split or removed the child.
      const auto& children = branch.parent->children;
      const auto child = children.lower_bound(branch.serial);
      if (child == children.end()) continue;
      const bool is_there = child->first == branch.serial;
      const auto sibling = is_there ? std::next(child) : child;
      if (branch.with_siblings && sibling != children.end()) {
        branch.serial = sibling->first;
        Push(branch);
      }
      if (!is_there) continue;
      space->doubted = branch.epoch != user_code_epoch ? branch.parent : branch.doubted;
      return child->second.get();
    }
    return nullptr;
  }

  // User code in a chain that missed may have changed what the tests that it shared had seen.
  [[gnu::noinline]] int Confirm(Node& entry) {
    Workspace& space = runner_.workspace();
    const Node* doubted = doubts_all_ ? &entry : space.doubted;
    if (doubted == nullptr) return 1;
    space.visited.emplace_back(&entry);
    for (const Rc<Test>& test : Program::TestsUpTo(*doubted)) {
      const int answer = space.evaluator.Run(*test);
      if (answer == 1) continue;
      doubts_all_ = true;
      return answer;
    }
    return entry.record != nullptr ? 1 : 0;
  }

  const Program& program_;
  Runner runner_;
  uint64_t serial_limit_;
  // A test that had passed has since missed, and any waiting branch may share it.
  bool doubts_all_ = false;
};

Program::Result Program::Find(const Frame& frame) {
  Search search(*this, frame);
  bool failed = false;
  Node* entry = search.Run(failed);
  if (!search.has_workspace()) return {entry != nullptr ? entry->record : nullptr, failed};
  // Letting go of the values can run finalizers, which can remove the entry.
  const Rc<Node> kept(entry);
  search.Finish();
  return {kept ? kept->record : nullptr, failed};
}

}  // namespace sotguard
