#include "replay/recorder.h"

#include <tuple>

#include "base/hash.h"

namespace sotguard {
namespace {

auto Meaning(const Op& fact) {
  return std::tuple(fact.offset, fact.low, fact.span, fact.source, fact.second, fact.rotation,
                    fact.kind, fact.target != kUnusedRegister);
}

uint64_t PinnedPart(Cell cell) { return cell.pinned() ? cell.word : 0; }

bool Untag(uintptr_t word, uintptr_t /*unused*/, uintptr_t* result) {
  *result = word & ~uintptr_t{1};
  return *result != 0;
}

}  // namespace

bool PointerHistory::ShouldPin(uintptr_t pointer) {
  if (next_ == seen_.size()) seen_.push_back(pointer);
  uintptr_t& seen = seen_[next_++];
  if (seen != pointer && seen != 0) {
    seen = 0;
    unpinned_more_ = true;
  }
  const bool pin = pointer == 0 || (seen != 0 && !pin_nothing_);
  pinned_all_ &= pin;
  return pin;
}

uint16_t Recorder::Add(Op fact, bool keep) {
  if (keep) fact.target = 0;
  uint64_t hash = 0;
  std::apply([&](auto... field) { ((hash = Mix(hash, uint64_t{field})), ...); }, Meaning(fact));
  uint32_t& index = fact_by_hash_.try_emplace(hash, size()).first->second;
  // The index is stale after Truncate, so the fact there is compared in full.
  if (index < size() && Meaning(facts_[index]) == Meaning(fact)) return facts_[index].target;
  if (keep) fact.target = next_register_++;
  index = size();
  facts_.push_back(fact);
  return fact.target;
}

Cell Recorder::Load(Cell base, ptrdiff_t offset, Op fact, bool keep) {
  const uintptr_t word = WordAt(base.word + offset);
  if (keep && full()) {
    fact = {.low = word};
    keep = false;
  }
  fact.source = base.reg;
  fact.offset = PinnedPart(base) + offset;
  const uint16_t target = Add(fact, keep);
  return {word, keep ? target : uint16_t{0}};
}

std::optional<Cell> Recorder::Compute(Computation computation, Cell first, Cell second) {
  uintptr_t result = 0;
  if (full() || !computation(first.word, second.word, &result)) return std::nullopt;
  return Cell(result, Add({.offset = reinterpret_cast<uintptr_t>(computation),
                           .low = PinnedPart(first),
                           .span = PinnedPart(second),
                           .source = first.reg,
                           .second = second.reg,
                           .kind = Op::kCompute},
                          true));
}

Cell Witness::RecordFollow(Cell base, ptrdiff_t offset) const {
  const uintptr_t word = WordAt(base.word + offset);
  if (recorder_->history_.ShouldPin(word)) return Expect(base, offset);
  return recorder_->Load(base, offset, {.low = 1, .span = UINT64_MAX - 1}, true);
}

Cell Witness::RecordComputed(Computation computation, Cell base) const {
  const Cell found = recorder_->Compute(computation, base).value_or(Cell());
  return recorder_->history_.ShouldPin(found.word) ? Pin(found) : found;
}

Cell Witness::RecordTagged(Cell base, ptrdiff_t offset) const {
  const Cell tagged = RecordFollow(base, offset);
  if (!tagged.pinned()) {
    if (const auto cell = recorder_->Compute(Untag, tagged)) return *cell;
  }
  return {Pin(tagged).word & ~uintptr_t{1}, 0};
}

Cell Witness::RecordWithin(Cell base, ptrdiff_t offset, int64_t low, int64_t high) const {
  const auto first = static_cast<uint64_t>(low);
  return recorder_->Load(base, offset, {.low = first, .span = high - first}, low != high);
}

void Witness::RecordAtLeast(Cell base, ptrdiff_t offset, int64_t low) const {
  // Most sizes never change, and then one note serves every item.
  if (recorder_->history_.ShouldPin(WordAt(base.word + offset))) {
    Expect(base, offset);
    return;
  }
  const auto first = static_cast<uint64_t>(low);
  recorder_->Load(base, offset, {.low = first, .span = INT64_MAX - first}, false);
}

void Witness::RecordBits(Cell base, ptrdiff_t offset, int first, int count) const {
  // With the field rotated to the top, "these bits are equal" is a range of words.
  const auto rotation = static_cast<uint8_t>(64 - first - count);
  const uint64_t ignored = count == 64 ? 0 : UINT64_MAX >> count;
  const uint64_t low = std::rotl(WordAt(base.word + offset), rotation) & ~ignored;
  recorder_->Load(base, offset, {.low = low, .span = ignored, .rotation = rotation}, false);
}

void Witness::RecordBytes(Cell base, ptrdiff_t offset, size_t size) const {
  const auto end = static_cast<ptrdiff_t>(offset + size);
  if (size == 0) return;
  if (size < 8 && !base.pinned())
    return RecordBits(base, end - 8, 64 - 8 * int(size), 8 * int(size));
  for (; offset < end - 8; offset += 8) Expect(base, offset);
  Expect(base, end - 8);
}

void Witness::RecordRange(Cell cell, uint64_t low, uint64_t span) const {
  const auto address = reinterpret_cast<uintptr_t>(&registers[cell.reg]);
  recorder_->Add({.offset = address, .low = low, .span = span}, false);
}

void Witness::RecordSame(Cell first, Cell second) const {
  const Computation equal = [](uintptr_t a, uintptr_t b, uintptr_t* /*unused*/) { return a == b; };
  if (recorder_->Compute(equal, first, second)) return;
  Pin(first);
  Pin(second);
}

void Witness::RecordCall(ReplayedCall call, const void* context, Cell value) const {
  recorder_->Add({.offset = reinterpret_cast<uintptr_t>(call),
                  .low = reinterpret_cast<uintptr_t>(context),
                  .span = PinnedPart(value),
                  .second = value.reg,
                  .kind = Op::kCall},
                 false);
}

bool Witness::SeemsSteady(uintptr_t word) const { return recorder_->history_.ShouldPin(word); }

void Witness::Keep(std::shared_ptr<const void> context) const {
  recorder_->contexts_.push_back(std::move(context));
}

}  // namespace sotguard
