#include "scheduler/image_cache.h"

#include <algorithm>

namespace swimbird {
namespace {

bool is_unheld(const PooledImagePtr& image) { return image->holders == 0; }

}  // namespace

ImageCache::ImageCache(int pages) : most_tails_(pages / 8) {
  for (int32_t page = 0; page < pages; ++page) free_.insert(free_.end(), page);
}

PooledImagePtr ImageCache::find(const std::string& key, int first_token) {
  const auto found = places_.find(key);
  if (found == places_.end()) return nullptr;
  const PooledImagePtr& image = *found->second;
  if (first_token < image->first_kept_page * kPageTokens) return nullptr;
  Order& order = order_of(*image);
  order.splice(order.end(), order, found->second);
  return image;
}

PooledImagePtr ImageCache::reserve(const std::string& key, int tokens) {
  if (const auto tail = places_.find(key); tail != places_.end()) {
    if (!is_unheld(*tail->second)) return nullptr;
    erase(**tail->second);
  }
  const size_t pages = ceil_div(tokens, kPageTokens);
  while (free_.size() < pages) {
    const bool tails_first = tails_.size() > most_tails_;
    if (!evict_from(tails_first ? tails_ : whole_) && !evict_from(tails_first ? whole_ : tails_)) return nullptr;
  }
  const auto end = std::next(free_.begin(), static_cast<ptrdiff_t>(pages));
  auto image = std::make_shared<PooledImage>(PooledImage{key, tokens, {free_.begin(), end}});
  free_.erase(free_.begin(), end);
  places_[key] = whole_.insert(whole_.end(), image);
  return image;
}

void ImageCache::erase(const PooledImage& image) {
  free_pages(image, static_cast<int>(image.pages.size()));
  order_of(image).erase(places_.extract(image.key).mapped());
}

bool ImageCache::evict_from(Order& order) {
  const auto oldest = std::ranges::find_if(order, is_unheld);
  if (oldest == order.end()) return false;
  PooledImage& image = **oldest;
  const int tail_page = std::max(image.tokens - kPageTokens, 0) / kPageTokens;
  if (tail_page == image.first_kept_page) {
    erase(image);
  } else {
    free_pages(image, tail_page);
    image.first_kept_page = tail_page;
    tails_.splice(tails_.end(), order, oldest);
  }
  return true;
}

void ImageCache::free_pages(const PooledImage& image, int end) {
  free_.insert(image.pages.begin() + image.first_kept_page, image.pages.begin() + end);
}

}  // namespace swimbird
