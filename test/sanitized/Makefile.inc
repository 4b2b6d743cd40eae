# Whole builds of the tree under each sanitizer, in sanitize-KIND. To keep them short they hold only
# the plugin and the unit program, and borrow this build's kernels, fake driver and MPI programs.

# configure refuses to make a second build of a source tree that is configured in place.
sanitized_stages = $(if $(filter .,$(srcdir)),,$(SANITIZERS:%=stage-sanitize-%))

.PHONY: stage-sanitized
stage-sanitized: stage $(sanitized_stages)

.PRECIOUS: sanitize-%/Makefile
sanitize-%/Makefile: config.status
	$(AM_V_GEN)$(MKDIR_P) $(@D) && options=$$(./config.status --config) && cd $(@D) && \
	    eval "'$(abs_top_srcdir)/configure' $$options --quiet --cache-file=/dev/null \
	    --srcdir='$(abs_top_srcdir)' \
	    --enable-sanitizer=$* --enable-assertions --disable-werror CFLAGS='-O1 -g1'" > /dev/null

stage-sanitize-%: stage sanitize-%/Makefile
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) -C sanitize-$* stage fatbins_from='$(abs_builddir)' \
	    check_PROGRAMS='test/sanitized/launch test/unit/plain' \
	    bin_PROGRAMS= check_DATA= check_LTLIBRARIES= check_SCRIPTS=

check_PROGRAMS += test/sanitized/launch
test_sanitized_launch_LDADD = -ldl

check_LTLIBRARIES += test/sanitized/keep_loaded.la
test_sanitized_keep_loaded_la_LDFLAGS = $(TEST_MODULE_LDFLAGS)
test_sanitized_keep_loaded_la_LIBADD = -ldl

EXTRA_DIST += test/sanitized/cases.py test/sanitized/include test/sanitized/leaks.supp \
    test/sanitized/races.supp test/sanitized/variants.py
