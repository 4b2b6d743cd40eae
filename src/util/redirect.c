#include "config.h"

#include "util/redirect.h"

#include "util/base.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct page {
    uintptr_t address; /* of any byte in it */
    int protection;    /* 0 until it is found */
};

static uintptr_t page_of(uintptr_t address)
{
    return address - address % (uintptr_t)getpagesize();
}

/* Works out from a library's program headers how the loader has protected the page. */
static int find_protection(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    struct page *page = data;
    bool is_sealed = false;

    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        const uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        const uintptr_t end = start + segment->p_memsz;

        if (PT_LOAD == segment->p_type && start <= page->address && page->address < end) {
            page->protection = PROT_READ | (0 != (segment->p_flags & PF_W) ? PROT_WRITE : 0) |
                               (0 != (segment->p_flags & PF_X) ? PROT_EXEC : 0);
        } else if (PT_GNU_RELRO == segment->p_type) {
            /* After relocating, the loader makes the whole pages of this range read-only. */
            is_sealed = page_of(start) <= page->address && page->address < page_of(end);
        }
    }
    if (is_sealed) {
        page->protection &= ~PROT_WRITE;
    }
    return page->protection;
}

/* The pages stay executable meanwhile, since another thread may be running in them. */
static bool overwrite(void *target, const void *bytes, size_t size)
{
    struct page page = {.address = (uintptr_t)target};
    void *const start = (void *)page_of(page.address);
    const size_t length = page.address + size - (uintptr_t)start;

    if (0 == dl_iterate_phdr(find_protection, &page) ||
        0 != mprotect(start, length, page.protection | PROT_WRITE)) {
        return false;
    }
    memcpy(target, bytes, size);
    smipc_require(0 == mprotect(start, length, page.protection), "mprotect");
    return true;
}

/* 0 if the library's dynamic section has no such entry. */
static uintptr_t dynamic_entry(const struct link_map *library, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = library->l_ld;

    while (DT_NULL != entry->d_tag && tag != entry->d_tag) {
        entry++;
    }
    return entry->d_un.d_val;
}

/* The loader turns these offsets into addresses, unless the dynamic section is read-only. */
static const void *dynamic_table(const struct link_map *library, ElfW(Sxword) tag)
{
    const uintptr_t value = dynamic_entry(library, tag);

    return (const void *)(value < library->l_addr ? library->l_addr + value : value);
}

bool smipc_rebind_import(const void *inside, const char *name, void (*replacement)(void))
{
    /* Calls through the procedure linkage table, and those of code built with -fno-plt. */
    static const struct {
        ElfW(Sxword) start;
        ElfW(Sxword) size;
    } tables[] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    Dl_info unused;
    struct link_map *library = NULL;

    if (0 == dladdr1(inside, &unused, (void **)&library, RTLD_DL_LINKMAP)) {
        return false;
    }

    const ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    bool is_found = false;

    for (size_t table = 0; table < sizeof(tables) / sizeof(tables[0]); table++) {
        const ElfW(Rela) *relocations = dynamic_table(library, tables[table].start);
        const size_t count = dynamic_entry(library, tables[table].size) / sizeof(*relocations);

        for (size_t i = 0; i < count; i++) {
            if (0 != strcmp(name, names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name)) {
                continue;
            }
            if (!overwrite((void *)(library->l_addr + relocations[i].r_offset),
                           (const void *)&replacement, sizeof(replacement))) {
                return false;
            }
            is_found = true;
        }
    }
    return is_found;
}

/* Each CPU's code for "return answer", where in a function of `size` bytes that goes, and its code
 * for a jump that leaves all arguments as they are. */
#if defined(__x86_64__)

typedef struct code {
    uint8_t bytes[4];
} code_t;

static code_t code_that_returns(bool answer)
{
    return (code_t){{0x6a, answer, 0x58, 0xc3}}; /* push $answer; pop %rax; ret */
}

/* What linkers and assemblers put between functions: zeros, traps and the long forms of nop. */
static bool is_padding(const uint8_t *bytes)
{
    if (0x00 == bytes[0] || 0xcc == bytes[0]) {
        return true;
    }
    while (0x66 == bytes[0] || 0x2e == bytes[0]) {
        bytes++;
    }
    return 0x90 == bytes[0] || (0x0f == bytes[0] && 0x1f == bytes[1]);
}

static uint8_t *place_for_code(uint8_t *function, size_t size)
{
    /* This marks the target of an indirect call, so it stays. */
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    const bool is_marked =
        size > sizeof(endbr64) && 0 == memcmp(function, endbr64, sizeof(endbr64));
    const size_t start = is_marked ? sizeof(endbr64) : 0;
    /* "return 0" takes three bytes, so the fourth is the first of the padding behind it. */
    const size_t room =
        size - start + (size - start < sizeof(code_t) && is_padding(function + size));

    return room >= sizeof(code_t) ? function + start : NULL;
}

typedef struct __attribute__((packed)) jump {
    uint8_t code[10];
    void (*target)(void);
} jump_t;

static bool make_jump(void (*target)(void), jump_t *jump)
{
    *jump = (jump_t){{0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25}, target}; /* endbr64; jmp *0(%rip) */
    return true;
}

#elif defined(__aarch64__) && !defined(__AARCH64EB__)

typedef struct code {
    uint32_t words[2];
} code_t;

static code_t code_that_returns(bool answer)
{
    return (code_t){{0x52800000U | (uint32_t)answer << 5, 0xd65f03c0U}}; /* mov w0, #answer; ret */
}

/* A leading "bti" may go, since overwrite() leaves the page without the check for it. */
static uint8_t *place_for_code(uint8_t *function, size_t size)
{
    return size >= sizeof(code_t) ? function : NULL;
}

typedef struct jump {
    uint32_t code[2];
    void (*target)(void);
} jump_t;

static bool make_jump(void (*target)(void), jump_t *jump)
{
    *jump = (jump_t){{0x58000050U, 0xd61f0200U}, target}; /* ldr x16, .+8; br x16 */
    return true;
}

#else

typedef bool code_t;

static code_t code_that_returns(bool answer)
{
    return answer;
}

static uint8_t *place_for_code(uint8_t *function, size_t size)
{
    (void)function;
    (void)size;
    return NULL;
}

typedef bool jump_t;

static bool make_jump(void (*target)(void), jump_t *jump)
{
    (void)target;
    *jump = false;
    return false;
}

#endif

/* 0 unless a library exports the function. */
static size_t size_of(const void *function)
{
    Dl_info unused;
    const ElfW(Sym) *symbol = NULL;

    if (0 == dladdr1(function, &unused, (void **)&symbol, RTLD_DL_SYMENT) || NULL == symbol) {
        return 0;
    }
    return symbol->st_size;
}

static bool overwrite_code(void *place, const void *code, size_t size)
{
    if (!overwrite(place, code, size)) {
        return false;
    }
    __builtin___clear_cache(place, (char *)place + size);
    return true;
}

bool smipc_fix_answer(int (*function)(void), bool answer)
{
    const code_t code = code_that_returns(answer);
    const size_t size = size_of((const void *)function);
    uint8_t *place = 0 != size ? place_for_code((uint8_t *)function, size) : NULL;

    return NULL != place && overwrite_code(place, &code, sizeof(code));
}

bool smipc_redirect(void *function, void (*replacement)(void))
{
    jump_t jump;

    return make_jump(replacement, &jump) && size_of(function) >= sizeof(jump) &&
           overwrite_code(function, &jump, sizeof(jump));
}
