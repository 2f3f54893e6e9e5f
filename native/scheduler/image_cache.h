// Which rows of the image pool hold which encoded image.
//
// The prefix cache holds whole pages, so a new question about a cached picture still needs the picture's last few
// rows. An evicted image therefore leaves its tail behind, and that question skips the encoder all the same.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/batch.h"

namespace swimbird {

struct PooledImage {
  std::string key;
  int tokens;
  std::vector<int32_t> pages;  // of kPageTokens rows; those before first_kept_page are gone
  int first_kept_page = 0;
  bool ready = false;
  int holders = 0;

  int32_t pool_row(int token) const { return pages[token / kPageTokens] * kPageTokens + token % kPageTokens; }

  // Calls visit(token, pool row, count) for each stretch of tokens whose rows are consecutive.
  template <class Visit>
  void for_each_stretch(int first, int end, const Visit& visit) const {
    for (int start = first, token = first + 1; start < end; ++token) {
      if (token < end && pool_row(token) == pool_row(token - 1) + 1) continue;
      visit(start, pool_row(start), token - start);
      start = token;
    }
  }
};

using PooledImagePtr = std::shared_ptr<PooledImage>;

// Keeps an image from being evicted, or its encoding from being given up.
class ImageHold {
 public:
  explicit ImageHold(PooledImagePtr image) : image_(std::move(image)) { ++image_->holders; }
  ImageHold(const ImageHold&) = delete;
  ImageHold& operator=(const ImageHold&) = delete;
  ~ImageHold() { --image_->holders; }

  const PooledImagePtr& get() const { return image_; }
  const PooledImage* operator->() const { return image_.get(); }

 private:
  const PooledImagePtr image_;
};

class ImageCache {
 public:
  explicit ImageCache(int pages);

  // The image, if its rows from `first_token` on are there or on their way.
  PooledImagePtr find(const std::string& key, int first_token);

  // Makes room for an image to be encoded. Null if the images in use leave too little.
  PooledImagePtr reserve(const std::string& key, int tokens);

  void erase(const PooledImage& image);

  template <class Test>
  bool any_held(const Test& test) const {
    return std::ranges::any_of(whole_, [&](const PooledImagePtr& image) { return image->holders > 0 && test(*image); });
  }

 private:
  using Order = std::list<PooledImagePtr>;  // least recently used first

  Order& order_of(const PooledImage& image) { return image.first_kept_page > 0 ? tails_ : whole_; }
  bool evict_from(Order& order);
  void free_pages(const PooledImage& image, int end);

  const size_t most_tails_;
  std::set<int32_t> free_;  // ordered, so that an image's rows tend to be consecutive
  Order whole_, tails_;
  std::unordered_map<std::string, Order::iterator> places_;
};

}  // namespace swimbird
