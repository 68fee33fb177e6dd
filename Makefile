# Each target makes the virtual environment that it needs, under .venv/.
PYTHON ?= python3
CLANG ?= clang++
CLANG_TIDY ?= clang-tidy
SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python -not -path '*__pycache__*')
CPP := $(shell find cpp -name '*.[ch]pp')
WHEEL := build/wheel/.built
TOOLS := .venv/build/.ready
DEV := .venv/dev/bin

.PHONY: demo test bench dev lint format docs asan tsan tidy release clean

demo: .venv/demo/.ready
	.venv/demo/bin/python examples/tour.py
	.venv/demo/bin/python examples/digits.py

# The full suite on the fastest variant, then the tests that reach native code on each of the others.
test: .venv/test/.ready
	.venv/test/bin/python -m pytest -q -n 2 $(ARGS)
	@set -e; for isa in $$(.venv/test/bin/python -c \
	    'from meanmap._native import *; print(*(v for v in list_runnable_variants() if v != isa))'); do \
	  echo "MEANMAP_ISA=$$isa"; \
	  MEANMAP_ISA=$$isa .venv/test/bin/python -m pytest -q -n 2 -m 'not once' $(ARGS); \
	done

bench: .venv/bench/.ready
	.venv/bench/bin/python -m bench $(ARGS)

# An editable install of this CPU's variant alone. Run it again after changing C++.
dev: .venv/dev/.ready
	$(install_host) -e '.[all]' -C cmake.define.MEANMAP_WERROR=ON

lint: .venv/test/.ready
	.venv/test/bin/ruff check .
	.venv/test/bin/ruff format --check .
	.venv/test/bin/mypy
	@.venv/test/bin/clang-format --dry-run --Werror $(CPP) && echo "clang-format: clean"

format: .venv/dev/.ready
	$(DEV)/ruff check --fix-only .
	$(DEV)/ruff format .
	@$(DEV)/clang-format -i $(CPP)

docs: dev
	$(DEV)/python docs/make_api.py > build/api.md && mv build/api.md docs/api.md

# Python is not instrumented, so the sanitizer's runtime is preloaded. A separate test checks leaks.
asan: .venv/asan/.ready
	$(install_host) '.[all]' -C cmake.define.MEANMAP_SANITIZE=address,undefined
	ASAN_OPTIONS=detect_leaks=0 $(call sanitized_pytest,libasan.so)

# Importing Polars crashes under ThreadSanitizer, so it and the tests that need it are excluded.
tsan: .venv/tsan/.ready
	.venv/tsan/bin/pip uninstall -q -y polars
	$(install_host) '.[all]' -C cmake.define.MEANMAP_SANITIZE=thread
	TSAN_OPTIONS=halt_on_error=1 $(call sanitized_pytest,libtsan.so) \
	  $$(grep -rl --include='test_*.py' '^import polars' tests | sed 's/^/--ignore=/')

tidy: .venv/tidy/.ready
	CXX=$(CLANG) $(install_host) . -C cmake.define.MEANMAP_WERROR=ON \
	  -C cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON \
	  -C cmake.define.CMAKE_DISABLE_PRECOMPILE_HEADERS=ON -C cmake.define.CMAKE_UNITY_BUILD=OFF
	find cpp -name '*.cpp' | xargs -n 1 -P $$(nproc) $(CLANG_TIDY) --quiet -p build/tidy

release: $(TOOLS)
	.venv/build/bin/pip install -q auditwheel build patchelf
	PATH="$(CURDIR)/.venv/build/bin:$$PATH" .ci/release

clean:
	rm -rf .venv build dist wheelhouse

new_venv = $(PYTHON) -m venv $(@D)
install_build_tools = $(@D)/bin/pip install -q cmake ninja $$($(@D)/bin/python -c \
  'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"])')
install_host = .venv/$@/bin/pip install -q --no-build-isolation -C build-dir=build/$@ \
  -C cmake.define.MEANMAP_VARIANTS=host -C install.strip=false
# The sanitizers' internal locks can deadlock after a fork while other threads are running.
sanitized_pytest = OPENBLAS_NUM_THREADS=1 \
  LD_PRELOAD="$$($(CXX) -print-file-name=$(1)) $$($(CXX) -print-file-name=libstdc++.so)" \
  .venv/$@/bin/python -m pytest -q --capture=sys -m 'not once' -k 'not forked' $(ARGS)
# The first command replaces an earlier build of the same version.
install_wheel = $(@D)/bin/pip install -q --force-reinstall --no-deps build/wheel/*.whl && \
  $(@D)/bin/pip install -q "$$(echo build/wheel/*.whl)[all]"

$(TOOLS): pyproject.toml
	$(new_venv)
	$(install_build_tools)
	touch $@

$(WHEEL): $(TOOLS) $(SOURCES)
	@echo "Compiling one module per instruction set; the first time takes a few minutes."
	rm -f build/wheel/*.whl
	.venv/build/bin/pip wheel -q --no-deps --no-build-isolation -w build/wheel . \
	  -C build-dir=build/release
	touch $@

# Only this CPU's variant is compiled.
.venv/demo/.ready: $(SOURCES)
	$(new_venv)
	$(@D)/bin/pip install -q . --group demo -C cmake.define.MEANMAP_VARIANTS=host
	touch $@

.venv/test/.ready: $(WHEEL)
	$(new_venv)
	$(install_wheel) --group test --group lint
	touch $@

.venv/bench/.ready: $(WHEEL)
	$(new_venv)
	$(install_wheel) --group bench
	touch $@

$(foreach name,dev asan tsan tidy,.venv/$(name)/.ready): pyproject.toml
	$(new_venv)
	$(install_build_tools) --group test --group lint
	touch $@
