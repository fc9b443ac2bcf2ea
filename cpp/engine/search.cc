// Finds the oldest entry that hits, by always taking the branch that could lead to the oldest.
#include <algorithm>

#include "base/hash.h"
#include "engine/runner.h"

namespace sotguard {

class Search {
 public:
  Search(const Program& program, const Frame& frame)
      : program_(program), runner_(frame), serial_limit_(program.next_serial_) {}

  Program::Result Run() {
    Node* node = Descend(*program_.root_);
    while (node != nullptr || (node = Backtrack()) != nullptr) {
      int answer = 1;
      if (node->kind == Node::kEntry) {
        Rc<Node> entry(node);
        answer = Confirm();
        if (answer == 1 && entry->record != nullptr) return {std::move(entry)};
        node = nullptr;
      } else if (node->kind == Node::kRun) {
        answer = runner_.Pass(*node);
        node = answer == 1 ? Descend(*node) : nullptr;
      } else {
        node = node->branches ? Switch(*node, answer) : Descend(*node);
      }
      if (answer < 0) return {{}, true};
    }
    return {};
  }

 private:
  // `child` if nothing that waits could be older, else null.
  Node* Take(Node& parent, Node* child) {
    if (child == nullptr || child->serial >= serial_limit_) return nullptr;
    const Workspace* space = runner_.workspace_in_use();
    if (space == nullptr || space->branches.empty() || child->serial < space->branches[0].serial) {
      return child;
    }
    Postpone(parent, child->serial, false);
    return nullptr;
  }

  Node* Descend(Node& parent) {
    if (parent.branches) Postpone(parent, std::next(parent.children.begin())->first, true);
    return Take(parent, parent.first_child);
  }

  Node* Switch(Node& node, int& answer) {
    py::object operand;
    answer = runner_.Fetch(node, operand);
    if (answer != 1 || node.first_child == nullptr) return nullptr;
    const Node& any = *node.first_child;
    const std::optional<uint64_t> hash = any.tests[any.begin]->predicate->HashValue(operand.ptr());
    if (!hash) return Descend(node);
    Node* oldest = nullptr;
    program_.edges_.Find(Mix(*hash, &node), [&](Node& child) {
      if (child.parent != &node) return false;
      Node* other = &child;
      if (oldest == nullptr || child.serial < oldest->serial) std::swap(oldest, other);
      if (other != nullptr) Postpone(node, other->serial, false);
      return false;
    });
    return Take(node, oldest);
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

  Node* Backtrack() {
    Workspace* space = runner_.workspace_in_use();
    while (space != nullptr && !space->branches.empty()) {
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
  int Confirm() {
    Workspace* space = runner_.workspace_in_use();
    if (space == nullptr || space->doubted == nullptr) return 1;
    for (const Rc<Test>& test : Program::TestsUpTo(*space->doubted)) {
      const int answer = space->evaluator.Run(*test);
      if (answer != 1) return answer;
    }
    return 1;
  }

  const Program& program_;
  Runner runner_;
  uint64_t serial_limit_;
};

Program::Result Program::Find(const Frame& frame) { return Search(*this, frame).Run(); }

}  // namespace sotguard
