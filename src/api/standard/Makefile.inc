# libsmipc_api for programs of MPI's standard ABI: the same code, with conversions on both sides.
if HAVE_STANDARD_ABI
lib_LTLIBRARIES += src/libsmipc_api_abi.la
pkgconfig_DATA += smipc-abi.pc
endif

src_libsmipc_api_abi_la_SOURCES = $(src_libsmipc_api_la_SOURCES) \
    src/api/standard/arguments.h \
    src/api/standard/beneath.c \
    src/api/standard/entries.c \
    src/api/standard/statuses.c src/api/standard/statuses.h
src_libsmipc_api_abi_la_CPPFLAGS = $(src_libsmipc_api_la_CPPFLAGS) -DSMIPC_API_FOR_STANDARD_ABI
src_libsmipc_api_abi_la_CFLAGS = $(src_libsmipc_api_la_CFLAGS)
src_libsmipc_api_abi_la_LDFLAGS = $(src_libsmipc_api_la_LDFLAGS) \
    -Wl,-z,defs,--wrap=smipc_requests_await -export-symbols-regex '^smipc_(abi_|read_counter)'
src_libsmipc_api_abi_la_LIBADD = src/libsmipc.la $(OMPI_LIBS) -lopen-pal -ldl

CLEANFILES += smipc-abi.pc
smipc-abi.pc: smipc.pc
	$(AM_V_GEN)sed -e 's/^Name: smipc$$/&-abi/' -e 's/-lsmipc_api$$/&_abi/' $< > $@.tmp
	$(AM_V_at)mv $@.tmp $@
