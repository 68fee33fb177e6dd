// Converts the models of cpp/regression to and from nested dictionaries of arrays, for pickles. A
// model lists its members in visit_fields(visitor), by calling visitor(name, member).
#pragma once

#include <optional>

#include "bindings/records.hpp"

namespace meanmap {

template <class T>
py::object export_state(T& value);
template <class T>
void import_state(const py::handle& state, T& value);

struct StateExporter {
  py::dict state;

  template <class T>
  void operator()(const char* name, T& member) {
    state[name] = export_state(member);
  }
};

struct StateImporter {
  py::handle state;

  template <class T>
  void operator()(const char* name, T& member) {
    import_state(state[name], member);
  }
};

template <class T>
concept Model = requires(T model, StateExporter visitor) { model.visit_fields(visitor); };

template <class T>
concept Optional = requires(T value) { value.has_value(); };

template <class T>
concept ModelList = Model<typename T::value_type> && !Optional<T>;

template <class T>
py::object export_state(T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return py::cast(value);
  } else if constexpr (Model<T>) {
    StateExporter exporter;
    value.visit_fields(exporter);
    return exporter.state;
  } else if constexpr (Optional<T>) {
    return value ? export_state(*value) : py::none();
  } else if constexpr (ModelList<T>) {
    py::list items;
    for (auto& item : value) items.append(export_state(item));
    return items;
  } else {
    return to_array(value);
  }
}

template <class T>
void import_state(const py::handle& state, T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    value = state.cast<T>();
  } else if constexpr (Model<T>) {
    StateImporter importer{state};
    value.visit_fields(importer);
  } else if constexpr (Optional<T>) {
    if (!state.is_none()) import_state(state, value.emplace());
  } else if constexpr (ModelList<T>) {
    for (const py::handle item : state) import_state(item, value.emplace_back());
  } else if constexpr (std::is_same_v<T, Matrix>) {
    value = as_matrix(state.cast<Doubles>());
  } else {
    const auto array = state.cast<Contiguous<typename T::value_type>>();
    value.resize(array.size());
    std::copy_n(array.data(), array.size(), value.data());
  }
}

}  // namespace meanmap
