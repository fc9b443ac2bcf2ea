#include "engine/program.h"

#include <algorithm>

#include "base/hash.h"

namespace sotguard {
namespace {

std::optional<SwitchKey> KeyOf(const Test& test) {
  return test.operands.size() == 1 ? test.predicate->Key() : std::nullopt;
}

uint64_t SwitchHash(const Node& parent, const Test& first, Family family) {
  return Mix(Mix(Mix(family.dynamic_axes, uint64_t{family.kind}), &parent),
             first.operands[0].get());
}

void RefreshNext(Node& node) {
  node.branches = node.children.size() > 1;
  node.forecast.Forget();
  node.next = node.children.empty() ? nullptr : PastIdleSwitch(node.children.begin()->second.get());
  if (node.kind == Node::kSwitch && node.parent != nullptr) RefreshNext(*node.parent);
}

}  // namespace

Node::~Node() {
  for (auto& [key, child] : children) DropFlat(std::move(child));
}

Rc<Node> Program::Add(std::span<const TestSpec> chain, void* record) {
  const std::vector<Rc<Test>> tests = interner_->Intern(chain);
  const uint64_t serial = next_serial_++;
  Node* node = &root_;
  for (auto next = tests.begin(); next != tests.end();) {
    Node* run = FindRun(*node, **next);
    if (run == nullptr) {
      const Rc<Node> rest = MakeRc<Node>(Node::kRun, serial);
      rest->tests.assign(next, tests.end());
      AttachRun(*node, rest);
      node = rest.get();
      break;
    }
    const auto [ours, theirs] =
        std::mismatch(next, tests.end(), run->tests.begin() + run->begin, run->tests.end());
    node = theirs == run->tests.end() ? run : Split(*run, theirs - run->tests.begin());
    next = ours;
  }
  Rc<Node> entry = MakeRc<Node>(Node::kEntry, serial);
  entry->record = record;
  Attach(*node, entry, Mix(0, entry.get()));
  return entry;
}

void Program::Remove(Node& entry) {
  entry.record = nullptr;
  std::vector<Rc<Node>> removed;
  for (Node* node = &entry; node->parent != nullptr && node->children.empty();) {
    Node* parent = node->parent;
    removed.push_back(Detach(*node));
    node = parent;
  }
}

Node* Program::FindSwitch(const Node& parent, const Test& first, Family family) const {
  return edges_.Find(SwitchHash(parent, first, family), [&](const Node& node) {
    return node.parent == &parent && node.kind == Node::kSwitch && node.family == family &&
           node.tests[0]->operands[0] == first.operands[0];
  });
}

Node* Program::FindRun(const Node& parent, const Test& first) const {
  const std::optional<SwitchKey> key = KeyOf(first);
  const Node* holder = key ? FindSwitch(parent, first, key->family) : &parent;
  return edges_.Find(Mix(key ? key->hash : Cell(&first).word, holder), [&](const Node& node) {
    return node.parent == holder && node.kind == Node::kRun &&
           node.tests[node.begin].get() == &first;
  });
}

void Program::AttachRun(Node& parent, const Rc<Node>& run) {
  const Test& first = *run->tests[run->begin];
  const std::optional<SwitchKey> key = KeyOf(first);
  if (!key) return Attach(parent, run, Mix(Cell(&first).word, &parent));
  Rc<Node> holder(FindSwitch(parent, first, key->family));
  if (!holder) {
    holder = MakeRc<Node>(Node::kSwitch, run->serial);
    holder->family = key->family;
    holder->tests.push_back(interner_->InternOperandOnly(first.operands[0]));
    Attach(parent, holder, SwitchHash(parent, first, key->family));
  }
  Attach(*holder, run, Mix(key->hash, holder.get()));
}

void Program::Attach(Node& parent, const Rc<Node>& child, uint64_t hash) {
  child->parent = &parent;
  child->hash = hash;
  parent.children.emplace_hint(parent.children.end(), child->serial, child);
  edges_.Insert(child.get());
  RefreshNext(parent);
}

Rc<Node> Program::Detach(Node& child) {
  Rc<Node> kept(&child);
  Node& parent = *std::exchange(child.parent, nullptr);
  edges_.Erase(&child);
  parent.children.erase(child.serial);
  RefreshNext(parent);
  return kept;
}

// The head is the new node, so the cost is that of the shared tests and no child moves.
Node* Program::Split(Node& run, uint32_t position) {
  const Rc<Node> head = MakeRc<Node>(Node::kRun, run.serial);
  head->tests.assign(run.tests.begin() + run.begin, run.tests.begin() + position);
  Node& parent = *run.parent;
  const Rc<Node> tail = Detach(run);
  Attach(parent, head, run.hash);
  run.begin = position;
  run.shortcuts = {};
  AttachRun(*head, tail);
  return head.get();
}

std::vector<Rc<Test>> Program::TestsUpTo(const Node& node) {
  std::vector<Rc<Test>> tests;
  for (const Node* step = &node; step != nullptr; step = step->parent) {
    if (step->kind != Node::kRun) continue;
    tests.insert(tests.end(), step->tests.rbegin(), step->tests.rend() - step->begin);
  }
  std::reverse(tests.begin(), tests.end());
  return tests;
}

ReplayStats Program::CountReplays() const {
  ReplayStats stats;
  edges_.ForEach([&](const Node& node) {
    const Rc<Plan>& plan = node.shortcuts.plan();
    if (!plan) return;
    ++stats.plans;
    stats.replays += node.shortcuts.replays();
    for (const Block& block : plan->blocks) stats.facts += block.trace.size();
  });
  return stats;
}

}  // namespace sotguard
