// Runs one node's tests: by replay where there is a plan and it holds, else through the evaluator.
#pragma once

#include <memory>

#include "engine/evaluator.h"
#include "engine/program.h"

namespace sotguard {

// A place in the trie that a lookup has yet to try: the child of `parent` from `serial` on.
struct Branch {
  uint64_t serial;
  Node* parent;
  // Whether the later children are to be tried too.
  bool with_siblings;
  // When `parent` was reached, and the deepest node above it that user code may have undone.
  uint64_t epoch;
  Node* doubted;

  bool operator<(const Branch& other) const { return serial > other.serial; }
};

// All that a lookup needs beyond replaying. Reused, so that a lookup allocates nothing.
struct Workspace {
  Evaluator evaluator;
  // A heap, oldest first.
  std::vector<Branch> branches;
  // Keeps alive each node that the lookup may come back to after user code has run.
  std::vector<Rc<Node>> visited;
  Node* doubted = nullptr;
};

// Methods that return int give 1 for a hit, 0 for a miss, and -1 for an error that propagates.
class Runner {
 public:
  explicit Runner(const Frame& frame) : frame_(frame) {}
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() {
    if (workspace_ != nullptr) ReturnWorkspace();
  }

  // For a run, or for a switch, whose operand is then to be had from Operand.
  [[gnu::always_inline]] int Pass(Node& node) {
    if (node.shortcuts.Refutes(frame_)) return 0;
    uint32_t failed_fact = Trace::kHeld;
    if (node.shortcuts.Proves(frame_, &failed_fact)) return 1;
    return failed_fact == Trace::kHeld ? PassSlowly(node) : PassAfterFailure(node, failed_fact);
  }

  // These two are false also where it would take more than one replay to tell.
  bool MissesByReplay(Node& node) { return node.shortcuts.Refutes(frame_); }
  [[gnu::always_inline]] bool HitsByReplay(Node& node) { return node.shortcuts.Proves(frame_); }

  // Null, with an error set, on failure.
  py::object Operand(const Node& node) {
    if (PyObject* evaluated = std::exchange(evaluated_operand_, nullptr)) return Own(evaluated);
    const Block::Extent& extent = node.shortcuts.plan()->blocks[0].extents[0];
    return Box(extent.operand_kind, Replayed(extent.operand));
  }

  Workspace& workspace() { return workspace_ != nullptr ? *workspace_ : BorrowWorkspace(); }
  [[gnu::noinline]] void ReturnWorkspace();
  // Null if the lookup has needed none so far.
  Workspace* workspace_in_use() const { return workspace_; }

 private:
  [[gnu::noinline]] int PassSlowly(Node& node);
  [[gnu::noinline]] int PassAfterFailure(Node& node, uint32_t failed_fact);
  int PassBlock(Node& node, const Block& block);
  int Recover(Node& node, const Block& block, uint32_t failed_fact);
  int Evaluate(Node& node, uint32_t begin, uint32_t end);
  int EvaluateOne(Node& node, uint32_t position);
  int Missed(Node& node, uint32_t position);
  int Evaluated(Node& node, int answer);

  Evaluator& EvaluatorFor(Node& node);
  Workspace& BorrowWorkspace();

  const Frame& frame_;
  Workspace* workspace_ = nullptr;
  PyObject* evaluated_operand_ = nullptr;
};

}  // namespace sotguard
