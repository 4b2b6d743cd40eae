# How a kernel becomes a header.

# A build that is given another's directory takes the kernels from there.
fatbins_from = none
%.fatbin.h: $(fatbins_from)/%.fatbin.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp $< $@

# The bytes of a fatbin, separated by commas, for the initializer of an array.
%.fatbin.h: %.cu Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D)
	$(AM_V_at)$(NVCC) -fatbin -std=c++17 $(NVCC_GENCODE) -I. -I$(srcdir)/src \
	    $(WERROR:%=% all-warnings) $(NVCCFLAGS) -MD -MP -MT $@ -MF $@.d -o $*.fatbin $<
	$(AM_V_at)od -An -v -tu1 $*.fatbin | sed 's/ *\([0-9][0-9]*\)/\1,/g' > $@.tmp
	$(AM_V_at)rm $*.fatbin && mv $@.tmp $@

fatbin_dependencies = $(addsuffix .d,$(filter %.fatbin.h,$(BUILT_SOURCES)))
-include $(fatbin_dependencies)
CLEANFILES += $(fatbin_dependencies)
