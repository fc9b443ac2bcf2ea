#include "engine/runner.h"

#include <algorithm>

namespace sotguard {
namespace {

// A node runs up debt when the evaluator does a plan's work, and is recorded again past a limit
// that doubles with each plan that fails. A real miss ends early, so it weighs little.
constexpr uint32_t kEvaluatedRun = 32;
constexpr uint32_t kEvaluatedMiss = 1;
constexpr uint32_t kMostDoublings = 12;
constexpr uint32_t kFailuresBeforePinningNothing = 6;
// Replays per unit of debt at which a plan has paid for itself, and at which its failure looks
// like new arguments for good, whose pointers are worth pinning afresh.
constexpr uint64_t kPaidOff = 8;
constexpr uint64_t kLongLived = 512;

// Never freed: a daemon thread may still be in a lookup at exit.
std::vector<Workspace*>& idle_workspaces = *new std::vector<Workspace*>();

// Whether the test whose fact failed is sure to miss.
bool FailureIsMiss(const Block::Extent& extent, const Test& test, uint32_t failed_fact) {
  if (failed_fact < extent.operand_ready) return false;
  const py::object operand = Box(extent.operand_kind, Replayed(extent.operand));
  if (!operand) PyErr_Clear();
  const Cell cell = operand.ptr();
  return operand && test.predicate->ProveAll(Witness(), {&cell, 1}) == Verdict::kMiss;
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
  idle_workspaces.push_back(workspace_);
}

Evaluator& Runner::EvaluatorFor(Node& node) {
  Workspace& space = workspace();
  if (space.visited.empty() || space.visited.back().get() != &node)
    space.visited.emplace_back(&node);
  return space.evaluator;
}

int Runner::Fetch(Node& node, py::object& operand) {
  if (node.plan && node.plan->trace_decides) {
    const Block& block = node.plan->blocks[0];
    if (block.trace.Replay(&frame_) == Trace::kHeld) {
      ++node.replays;
      operand = Box(block.extents[0].operand_kind, Replayed(block.extents[0].operand));
      return operand ? 1 : -1;
    }
  }
  const int answer = node.plan && node.plan->trace_decides
                         ? Charge(node, kEvaluatedRun, Evaluate(node, 0, 1))
                         : PassSlowly(node);
  if (answer == 1) operand = Own(workspace_->evaluator.last_operand());
  return answer;
}

int Runner::PassSlowly(Node& node) {
  EvaluatorFor(node);
  const Rc<Plan> plan = node.plan;
  uint32_t next = node.begin;
  if (plan) {
    for (const Block& block : plan->blocks) {
      const int answer = PassBlock(node, block);
      if (answer != 1) return answer;
    }
    next = plan->blocks.back().end();
  }
  if (next < node.tests.size()) {
    return Charge(node, kEvaluatedRun, Evaluate(node, next, node.tests.size()));
  }
  ++node.replays;
  return 1;
}

int Runner::PassAfterFailure(Node& node, uint32_t failed_fact) {
  const Rc<Plan> plan = node.plan;
  return Recover(node, plan->blocks[0], failed_fact);
}

int Runner::PassBlock(Node& node, const Block& block) {
  const uint32_t failed_fact = block.trace.Replay(&frame_);
  if (failed_fact != Trace::kHeld) return Recover(node, block, failed_fact);
  if (block.ends_in_miss) return 0;
  // The registers only borrow, so everything is taken from them before any foreign code runs.
  Evaluator& evaluator = workspace_->evaluator;
  const size_t first_seed = evaluator.held_count();
  for (const Tracer::Seed& seed : block.seeds) {
    evaluator.Hold(Cell(Replayed(seed.cell), 0).object(), seed.expr);
  }
  const uint64_t epoch = user_code_epoch;
  for (const Block::Deferred& deferred : block.deferred) {
    const int answer =
        deferred.predicate != nullptr
            ? ErrorAsMiss(deferred.predicate->Ask(evaluator.held(first_seed + deferred.operand)))
            : evaluator.Run(*node.tests[deferred.test]);
    if (answer != 1) return answer;
    if (epoch != user_code_epoch && deferred.test + 1 < block.end()) [[unlikely]] {
      // The trace read the later tests' values before this user code could change them.
      return Charge(node, kEvaluatedRun, Evaluate(node, deferred.test + 1, block.end()));
    }
  }
  return 1;
}

int Runner::Recover(Node& node, const Block& block, uint32_t failed_fact) {
  const auto extent = std::prev(std::upper_bound(
      block.extents.begin(), block.extents.end(), failed_fact,
      [](uint32_t fact, const Block::Extent& candidate) { return fact < candidate.first_fact; }));
  const uint32_t failed = block.begin + (extent - block.extents.begin());
  if (FailureIsMiss(*extent, *node.tests[failed], failed_fact)) return 0;

  uint32_t next = failed;
  const uint64_t epoch = user_code_epoch;
  for (const Block::Deferred& deferred : block.deferred) {
    if (deferred.test >= failed) break;
    const int answer = Evaluate(node, deferred.test, deferred.test + 1);
    if (answer != 1) return Charge(node, kEvaluatedMiss, answer);
    if (epoch != user_code_epoch) {
      next = deferred.test + 1;
      break;
    }
  }
  const int answer = Evaluate(node, next, next + 1);
  if (answer != 1) return Charge(node, kEvaluatedMiss, answer);
  return Charge(node, kEvaluatedRun, Evaluate(node, next + 1, block.end()));
}

int Runner::Evaluate(Node& node, uint32_t begin, uint32_t end) {
  Evaluator& evaluator = EvaluatorFor(node);
  int answer = 1;
  for (; answer == 1 && begin < end; ++begin) answer = evaluator.Run(*node.tests[begin]);
  return answer;
}

int Runner::Charge(Node& node, uint32_t cost, int answer) {
  node.debt += cost;
  // A chain that is looked up only once is not worth recording.
  const uint32_t limit = node.plan ? kEvaluatedRun << node.failed_plans : 2 * kEvaluatedRun;
  if (answer < 0 || node.debt < limit) return answer;
  if (node.replays >= node.debt * kLongLived) {
    node.failed_plans = 0;
    node.history.Forget();
  } else if (node.plan && node.replays < node.debt * kPaidOff) {
    node.failed_plans = std::min(node.failed_plans + 1, kMostDoublings);
  }
  node.debt = 0;
  node.replays = 0;
  node.history.StartRecording(node.failed_plans >= kFailuresBeforePinningNothing);
  node.plan = RecordPlan(node.tests, node.begin, frame_, node.history);
  return answer;
}

}  // namespace sotguard
