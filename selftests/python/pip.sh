#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# pip installs the Python package from sources that have never been built, with no index.

# shellcheck source=selftests/support/tap.sh
. selftests/support/tap.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/a checkout"
cp -a Makefile LICENSES kmod lib selftests tools uapi "$work/a checkout"
cd "$work" || exit
unset BUILD PYTHONPATH
# Nothing is timed here, and optimising would take most of the test.
export CFLAGS=-O0 PYTHONDONTWRITEBYTECODE=1

# The environment has neither setuptools nor wheel.
/usr/bin/python3 -m venv --without-pip env

pip() {
	/usr/bin/python3 -m pip --isolated --python env/bin/python --no-cache-dir "$@"
}

installs_works_and_uninstalls() {
	find 'a checkout' | sort >before
	pip install --no-index "$@" './a checkout/lib/python'
	find 'a checkout' | sort | diff before -
	[[ $(env/bin/python -c 'import marklock; print(marklock.RLock().acquire())') == True ]]
	ls env/lib/*/site-packages/marklock/{py.typed,_marklock.pyi,_aio.py}
	pip uninstall --yes marklock
	[[ -z $(find env -name '*marklock*') ]]
}

it_installs() {
	installs_works_and_uninstalls
}

it_installs_without_build_isolation() {
	installs_works_and_uninstalls --no-build-isolation
}

a_missing_compiler_is_named() {
	[[ $(CC=absent-cc pip install --no-index './a checkout/lib/python' 2>&1) == \
		*'needs a C compiler, and found no absent-cc'* ]]
}

tap_run it_installs it_installs_without_build_isolation a_missing_compiler_is_named
