// A run of tests compiled into traces, for inputs that are laid out like one that it has seen.
#pragma once

#include <vector>

#include "engine/tracer.h"

namespace sotguard {

// One trace, then the tests that it left to the evaluator. Only the last test runs user code.
struct Block {
  // Where one test's facts are, so that a failed replay can still answer.
  struct Extent {
    uint32_t first_fact;
    // From this fact on, the operand has been read. Never, if the test has no single operand.
    uint32_t operand_ready;
    Traced::Kind operand_kind;
    Cell operand;
  };

  struct Deferred {
    uint32_t test;
    // If set, only its Ask remains, on the value at `operand` among the block's seeds.
    const Predicate* predicate;
    uint32_t operand;
  };

  Trace trace;
  std::vector<Tracer::Seed> seeds;
  std::vector<Deferred> deferred;
  // The tests are [begin, begin + extents.size()).
  uint32_t begin = 0;
  std::vector<Extent> extents;
  // The last test missed while recording, and is the only one that is deferred.
  bool ended_in_miss = false;

  uint32_t end() const { return begin + extents.size(); }
};

struct Plan : Counted {
  // They cover the tests up to the first that missed while recording.
  std::vector<Block> blocks;
  // The first block's trace alone decides every test.
  bool trace_decides = false;
};

// Runs no user code.
Rc<Plan> RecordPlan(std::span<const Rc<Test>> tests, uint32_t begin, const Frame& frame,
                    PointerHistory& history);

// A trace that holds only where `test` misses, as it does now. Runs no user code.
std::optional<Trace> RecordMiss(const Test& test, const Frame& frame, PointerHistory& history);

}  // namespace sotguard
