// fmt's out-of-line half, compiled once. Header-only mode costs every file 3 s, and the shared library would be one
// more thing for users to install.

#include <fmt/format-inl.h>

template auto fmt::detail::thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl(locale_ref) -> char;
