// KV pages, and the prefix cache over them. A cached page is found by its contents and the id of the prefix before
// it. Keys are compared whole and ids are never reused, so no collision can give one prompt another's entries.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace swimbird {

using PrefixId = uint64_t;
inline constexpr PrefixId kEmptyPrefix = 0;

class PagePool {
 public:
  struct Hit {
    int32_t page;
    PrefixId prefix;
  };

  explicit PagePool(int pages);

  int size() const { return static_cast<int>(pages_.size()); }
  int available() const { return static_cast<int>(free_.size() + idle_.size()); }
  int used() const { return size() - available(); }
  int idle() const { return static_cast<int>(idle_.size()); }

  // Evicts the least recently used cached page if none is free. One must be available.
  int32_t allocate();
  void release(int32_t page);

  // Takes a share in the cached page, if there is one.
  std::optional<Hit> acquire(PrefixId before, const std::string& contents);

  // Offers a full page to later sequences. Returns the id of the prefix that ends with it.
  PrefixId publish(int32_t page, PrefixId before, const std::string& contents);

 private:
  struct Page {
    int holders = 0;
    const std::string* key = nullptr;  // in cached_
    std::list<int32_t>::iterator idle_place;
  };

  std::vector<Page> pages_;
  std::vector<int32_t> free_;
  std::list<int32_t> idle_;  // cached and unheld, oldest first
  std::unordered_map<std::string, Hit> cached_;
  PrefixId last_prefix_ = kEmptyPrefix;
};

}  // namespace swimbird
