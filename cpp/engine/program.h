// All the chains of a tree or a cache as one trie, which shares the tests that they begin with.
#pragma once

#include <map>

#include "cpython/frame.h"
#include "engine/forecast.h"
#include "engine/shortcuts.h"

namespace sotguard {

struct Node : Counted {
  enum Kind : uint8_t {
    // Tests that must all hit, after which any child may apply.
    kRun,
    // Each child begins with a keyed test on one value, whose hash picks the child.
    kSwitch,
    // The end of a chain.
    kEntry,
  };

  Node(Kind kind, uint64_t serial) : kind(kind), serial(serial) {}
  ~Node();

  Kind kind;
  // It has more than one child.
  bool branches = false;
  // The node's tests are tests[begin:]. A lookup may still be reading those before a split.
  uint32_t begin = 0;
  // No entry below has a lower serial number.
  uint64_t serial;
  // The oldest child, past an idle switch.
  Node* next = nullptr;
  Forecast forecast;
  // What the program's owner keeps for an entry. Null once it is removed.
  void* record = nullptr;
  Shortcuts shortcuts;

  Node* parent = nullptr;
  uint64_t hash = 0;
  Node* next_in_table = nullptr;
  Family family;
  std::vector<Rc<Test>> tests;
  std::map<uint64_t, Rc<Node>> children;
};

// The node, or its child if it is a switch with nothing to choose.
inline Node* PastIdleSwitch(Node* node) {
  return node->kind == Node::kSwitch && !node->branches ? node->next : node;
}

struct ReplayStats {
  size_t plans = 0;
  size_t facts = 0;
  size_t replays = 0;
};

// User code may add and remove chains while lookups are in progress, in this thread or another.
class Program {
 public:
  struct Result {
    // Of the oldest entry that hits, or null.
    void* record = nullptr;
    // An error is set, and must propagate.
    bool failed = false;
  };

  Program() { root_.owners = 1; }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() = default;

  // Runs no Python code. `record` is not null.
  Rc<Node> Add(std::span<const TestSpec> chain, void* record);
  // May run finalizers, but only once the program is whole again.
  void Remove(Node& entry);

  // Chains added after it starts are not tried.
  Result Find(const Frame& frame);

  const bool& reads_globals() const { return interner_->has_seen_globals(); }
  void Traverse(Visitor& visit) const { interner_->Traverse(visit); }

  // Every test on the way to the end of `node`, in order.
  static std::vector<Rc<Test>> TestsUpTo(const Node& node);
  ReplayStats CountReplays() const;

 private:
  friend class Search;

  Node* FindRun(const Node& parent, const Test& first) const;
  Node* FindSwitch(const Node& parent, const Test& first, Family family) const;
  void AttachRun(Node& parent, const Rc<Node>& run);
  void Attach(Node& parent, const Rc<Node>& child, uint64_t hash);
  Rc<Node> Detach(Node& child);
  Node* Split(Node& run, uint32_t position);

  Rc<Interner> interner_ = MakeRc<Interner>();
  // In place, which saves each lookup a load. The program counts as an owner that never lets go.
  mutable Node root_{Node::kRun, 0};
  // Finds a node from its parent and its first test.
  IntrusiveTable<Node> edges_;
  uint64_t next_serial_ = 0;
};

}  // namespace sotguard
