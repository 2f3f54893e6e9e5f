// Typed reads of a JavaScript object's fields.
#pragma once

#include <napi.h>

#include <climits>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace swimbird::addon {

class Field {
 public:
  Field(Napi::Value value, const char* name) : value_(value), name_(name) {}

  Field operator[](const char* name) const {
    return {as<Napi::Object>(value_.IsObject(), "an object").Get(name), name};
  }
  explicit operator bool() const { return !value_.IsUndefined(); }

  bool boolean() const { return as<Napi::Boolean>(value_.IsBoolean(), "a boolean"); }
  double number() const { return as<Napi::Number>(value_.IsNumber(), "a number"); }
  float real() const { return static_cast<float>(number()); }
  std::string text() const { return as<Napi::String>(value_.IsString(), "a string"); }
  int integer() const { return static_cast<int>(whole(INT_MAX)); }
  int64_t large_integer() const { return whole(0x1p53); }
  std::optional<bool> optional_boolean() const { return *this ? std::optional(boolean()) : std::nullopt; }
  std::optional<int> optional_integer() const { return *this ? std::optional(integer()) : std::nullopt; }

  uint64_t bits() const {
    bool lossless;
    return as<Napi::BigInt>(value_.IsBigInt(), "a bigint").Uint64Value(&lossless);
  }

  template <class T>
  std::span<T> elements(napi_typedarray_type type) const {
    const bool matches = value_.IsTypedArray() && value_.As<Napi::TypedArray>().TypedArrayType() == type;
    auto array = as<Napi::TypedArrayOf<T>>(matches, "a typed array");
    return {array.Data(), array.ElementLength()};
  }

  std::span<uint8_t> bytes() const { return elements<uint8_t>(napi_uint8_array); }

  std::vector<Field> items() const {
    const auto array = as<Napi::Array>(value_.IsArray(), "an array");
    std::vector<Field> fields;
    for (uint32_t i = 0, length = array.Length(); i < length; ++i) fields.emplace_back(array.Get(i), name_);
    return fields;
  }

 private:
  template <class T>
  T as(bool matches, const char* kind) const {
    if (!matches) throw Napi::TypeError::New(value_.Env(), std::string(name_) + " must be " + kind);
    return value_.As<T>();
  }

  int64_t whole(double most) const {
    const double value = number();
    if (value == std::trunc(value) && std::abs(value) <= most) return static_cast<int64_t>(value);
    throw Napi::RangeError::New(value_.Env(), std::string(name_) + " is too large, or is not a whole number");
  }

  Napi::Value value_;
  const char* name_;
};

}  // namespace swimbird::addon
