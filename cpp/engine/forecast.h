// Which child a switch will pick. Programs call the same entries in the same order again and again.
#pragma once

#include <cstdint>

namespace sotguard {

struct Node;

class Forecast {
 public:
  // Null, or a child that shares its hash with no sibling.
  Node* expected() const { return expected_; }

  // `choice` is a child and `its` that child's forecast.
  void NoteChoice(Node* choice, Forecast& its) {
    if (last_ != nullptr) {
      last_->trusted_in_ = last_->follower_ == choice ? era_ : 0;
      last_->follower_ = choice;
    }
    NoteExpectedChoice(its);
  }

  void NoteExpectedChoice(Forecast& its) {
    last_ = &its;
    expected_ = its.trusted_in_ == era_ ? its.follower_ : nullptr;
  }

  // No one child was picked.
  void LoseTrack() {
    last_ = nullptr;
    expected_ = nullptr;
  }

  // The children have changed, so every follower that they remember may be gone.
  void Forget() {
    LoseTrack();
    era_ = ++eras_;
  }

 private:
  static inline uint64_t eras_ = 0;

  // Of a switch.
  Node* expected_ = nullptr;
  Forecast* last_ = nullptr;
  uint64_t era_ = 0;
  // Of its child: the choice that came next, and the era in which it did so twice running.
  Node* follower_ = nullptr;
  uint64_t trusted_in_ = 0;
};

}  // namespace sotguard
