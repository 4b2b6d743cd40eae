ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(top_srcdir)/src -I$(top_builddir)/src -I$(top_srcdir)/test
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
AM_CXXFLAGS = -std=gnu++17 -pthread -Wall -Wextra $(WERROR)

# Each part finds the others by a relative path, so an installed tree can be moved.
component_link_flags = -module -avoid-version -Wl,-rpath,'$$ORIGIN/../smipc'
pkglib_link_flags = -avoid-version -Wl,-rpath,'$$ORIGIN'
tool_link_flags = -Wl,-rpath,'$$ORIGIN/$(call from_bindir,$(pkglibdir))'
relative = $(shell realpath -ms --relative-to='$(1)' '$(2)')
from_bindir = $(call relative,$(bindir),$(1))

BUILT_SOURCES =
CLEANFILES = smipc-run smipc-run-rank
EXTRA_DIST = .clang-format .clang-tidy LICENSE NEWS README.md autogen.sh contrib docs ruff.toml \
    src/compat src/tools/smipc-run.in src/tools/smipc-run-rank.in
agentdir = $(pkglibdir)
agent_DATA = smipc-run-rank
bin_PROGRAMS =
bin_SCRIPTS = smipc-run
check_DATA =
check_LTLIBRARIES =
check_PROGRAMS =
check_SCRIPTS =
component_LTLIBRARIES =
dist_man1_MANS = src/tools/smipc-run.1
dist_pkgdata_DATA =
noinst_HEADERS =
noinst_LTLIBRARIES =
pkglib_LTLIBRARIES =

# The manual and the examples keep their places beside the README, so that its links hold.
dist_doc_DATA = NEWS README.md
manualdir = $(docdir)/docs
manual_DATA = $(wildcard $(srcdir)/docs/*.md)
plotsdir = $(manualdir)/plots
plots_DATA = $(wildcard $(srcdir)/docs/plots/*.*)
examplesdir = $(docdir)/examples
examples_DATA = $(wildcard $(srcdir)/examples/*.*)

include src/Makefile.inc
include src/gpu/cuda/Makefile.inc
include src/mca/coll/Makefile.inc
include src/mca/osc/Makefile.inc
include src/mca/part/Makefile.inc
include src/mca/calls/Makefile.inc
include src/preload/Makefile.inc
include src/api/Makefile.inc
include src/api/standard/Makefile.inc
include src/stream/Makefile.inc
include src/part/Makefile.inc
include src/tools/Makefile.inc
include src/tools/wrappers/Makefile.inc
include test/support/Makefile.inc
include test/fakecuda/Makefile.inc
include test/unit/Makefile.inc
include test/transfer/Makefile.inc
include test/gpu/Makefile.inc
include test/coll/Makefile.inc
include test/calls/Makefile.inc
include test/api/Makefile.inc
include test/stream/Makefile.inc
include test/part/Makefile.inc
include test/layers/Makefile.inc
include test/progress/Makefile.inc
include test/rma/Makefile.inc
include test/ops/Makefile.inc
include test/abi/Makefile.inc
include test/prototype/Makefile.inc
include test/tuning/Makefile.inc
include test/soak/Makefile.inc
include test/sanitized/Makefile.inc
include test/tools/Makefile.inc
include test/install/Makefile.inc

smipc-exec smipc-run smipc-run-rank smipc-run-select: %: src/tools/%.in Makefile
	$(AM_V_GEN)sed -e 's|@MPIRUN[@]|$(MPIRUN)|' -e 's|@OMPI_INFO[@]|$(OMPI_INFO)|' \
	    -e 's|@AGENT_VARIABLE[@]|$(AGENT_VARIABLE)|' -e 's|@HAVE_CUDA[@]|$(have_cuda)|' \
	    -e 's|@BIN_TO_LIBRARIES[@]|$(call from_bindir,$(pkglibdir))|' \
	    -e 's|@LIBRARIES_TO_COMPONENTS[@]|$(call relative,$(pkglibdir),$(componentdir))|' \
	    $< > $@.tmp
	$(AM_V_at)mv $@.tmp $@

# libtool relinks the components against the installed libsmipc. Naming the target through a
# variable adds to Automake's rule instead of replacing it.
install_components = install-componentLTLIBRARIES
$(install_components): install-pkglibLTLIBRARIES

dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -rf {} +

uninstall-hook:
	for dir in '$(pkglibdir)' '$(pkgdatadir)' '$(pkgincludedir)' '$(plotsdir)' \
	        '$(manualdir)' '$(examplesdir)' '$(docdir)' '$(componentdir)'; do \
	    test ! -d "$(DESTDIR)$$dir" || rmdir --ignore-fail-on-non-empty "$(DESTDIR)$$dir"; \
	done

# The tests run against an installed tree, as users do. The sanitized trees go when it is made anew,
# so that no case runs on older code.
.PHONY: stage test-programs
test-programs: $(check_LTLIBRARIES) $(check_PROGRAMS) $(check_SCRIPTS) $(check_DATA)
stage: all
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) test-programs
	$(AM_V_GEN)rm -rf stage.tmp sanitize-*/stage
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(abs_builddir)/stage.tmp' \
	    > stage.log 2>&1 || { cat stage.log; exit 1; }
	$(AM_V_at)rm -rf stage && mv 'stage.tmp$(prefix)' stage && rm -rf stage.tmp stage.log

check-local: stage-sanitized
	$(top_srcdir)/test/run --build '$(abs_builddir)' $(TESTFLAGS)

clean-local:
	rm -rf arm stage stage.tmp stage.log sanitize-*
