#include "engine/runner.h"

#include <algorithm>

namespace sotguard {
namespace {

// Never freed: a daemon thread may still be in a lookup at exit.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
std::vector<Workspace*>& idle_workspaces = *new std::vector<Workspace*>();

// Whether the test whose fact failed is sure to miss.
bool FailureIsMiss(const Block::Extent& extent, const Test& test, uint32_t failed_fact) {
  if (failed_fact < extent.operand_ready) return false;
  const py::object operand = BoxIfPossible(extent.operand_kind, Replayed(extent.operand));
  return operand && test.predicate->Prove(Witness(), operand.ptr()) == Verdict::kMiss;
}

}  // namespace

Workspace& Runner::BorrowWorkspace() {
  if (idle_workspaces.empty()) idle_workspaces.push_back(new Workspace());
  workspace_ = idle_workspaces.back();
  idle_workspaces.pop_back();
  workspace_->evaluator.Start(frame_);
  return *workspace_;
}

void Runner::ReturnWorkspace() {
  workspace_->evaluator.Finish();
  workspace_->branches.clear();
  workspace_->visited.clear();
  workspace_->doubted = nullptr;
  idle_workspaces.push_back(std::exchange(workspace_, nullptr));
}

Evaluator& Runner::EvaluatorFor(Node& node) {
  Workspace& space = workspace();
  if (space.visited.empty() || space.visited.back().get() != &node)
    space.visited.emplace_back(&node);
  return space.evaluator;
}

int Runner::PassSlowly(Node& node) {
  node.shortcuts.PinAfreshIfDue(node.tests, node.begin, frame_);
  const Rc<Plan> plan = node.shortcuts.plan();
  uint32_t next = node.begin;
  if (plan) {
    for (const Block& block : plan->blocks) {
      const int answer = PassBlock(node, block);
      if (answer != 1) return answer;
    }
    next = plan->blocks.back().end();
  }
  if (next < node.tests.size()) return Evaluated(node, Evaluate(node, next, node.tests.size()));
  node.shortcuts.CountReplay();
  return 1;
}

int Runner::PassAfterFailure(Node& node, uint32_t failed_fact) {
  const Rc<Plan> plan = node.shortcuts.plan();
  return Recover(node, plan->blocks[0], failed_fact);
}

int Runner::PassBlock(Node& node, const Block& block) {
  const uint32_t failed_fact = block.trace.view().Replay(&frame_);
  if (failed_fact != Trace::kHeld) return Recover(node, block, failed_fact);
  if (const uint32_t last = block.end() - 1;
      block.ended_in_miss &&
      FailureIsMiss(block.extents.back(), *node.tests[last], block.trace.size())) {
    return Missed(node, last);
  }
  // The registers only borrow, so everything is taken from them before any foreign code runs.
  Evaluator& evaluator = EvaluatorFor(node);
  const size_t first_seed = evaluator.held_count();
  for (const Tracer::Seed& seed : block.seeds) {
    evaluator.Hold(Cell(Replayed(seed.cell), 0).object(), seed.expr);
  }
  const uint64_t epoch = user_code_epoch;
  for (const Block::Deferred& deferred : block.deferred) {
    const int answer =
        deferred.predicate != nullptr
            ? ErrorAsMiss(deferred.predicate->Ask(evaluator.held(first_seed + deferred.operand)))
            : EvaluateOne(node, deferred.test);
    if (answer != 1) return answer;
    if (epoch != user_code_epoch && deferred.test + 1 < block.end()) [[unlikely]] {
      // The trace read the later tests' values before this user code could change them.
      return Evaluated(node, Evaluate(node, deferred.test + 1, block.end()));
    }
  }
  return 1;
}

int Runner::Recover(Node& node, const Block& block, uint32_t failed_fact) {
  const auto extent = std::prev(std::upper_bound(
      block.extents.begin(), block.extents.end(), failed_fact,
      [](uint32_t fact, const Block::Extent& candidate) { return fact < candidate.first_fact; }));
  const uint32_t failed = block.begin + (extent - block.extents.begin());
  if (FailureIsMiss(*extent, *node.tests[failed], failed_fact)) return Missed(node, failed);

  uint32_t next = failed;
  const uint64_t epoch = user_code_epoch;
  for (const Block::Deferred& deferred : block.deferred) {
    if (deferred.test >= failed) break;
    const int answer = EvaluateOne(node, deferred.test);
    if (answer != 1) return answer;
    if (epoch != user_code_epoch) {
      next = deferred.test + 1;
      break;
    }
  }
  // A miss right where the trace failed is no fault of the plan's.
  const int answer = EvaluateOne(node, next);
  return answer != 1 ? answer : Evaluated(node, Evaluate(node, next + 1, block.end()));
}

int Runner::Evaluate(Node& node, uint32_t begin, uint32_t end) {
  int answer = 1;
  for (; answer == 1 && begin < end; ++begin) answer = EvaluateOne(node, begin);
  return answer;
}

int Runner::EvaluateOne(Node& node, uint32_t position) {
  Evaluator& evaluator = EvaluatorFor(node);
  const int answer = evaluator.Run(*node.tests[position]);
  if (answer == 1 && node.kind == Node::kSwitch) evaluated_operand_ = evaluator.last_operand();
  return answer == 0 ? Missed(node, position) : answer;
}

int Runner::Missed(Node& node, uint32_t position) {
  // User code may have split the node, and the test is then another node's.
  if (position >= node.begin) node.shortcuts.NoteMiss(node.tests, position, frame_);
  return 0;
}

int Runner::Evaluated(Node& node, int answer) {
  if (answer >= 0) node.shortcuts.NoteEvaluation(node.tests, node.begin, frame_);
  return answer;
}

}  // namespace sotguard
