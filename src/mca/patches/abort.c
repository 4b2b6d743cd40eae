/* They all call opal_delay_abort before they tell the launcher. libmpi imports it from another
 * library, so the call goes through the global offset table however libmpi was linked. */
#include "config.h"

#include "mca/patches/abort.h"

#include "util/ending.h"

#include "opal_config.h"

#include "opal/util/error.h"

#include <elf.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void function_t(void);

/* A loaded object. */
typedef struct object {
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t read_only_begin; /* the pages that the loader protects after relocating them */
    uintptr_t read_only_end;
} object_t;

static function_t *volatile delay_abort;

static void delay_and_stop_kernels(void)
{
    delay_abort();
    smipc_ending_stop_kernels();
}

static uintptr_t page_of(uintptr_t address)
{
    return address - address % (uintptr_t)getpagesize();
}

/* 0 if the object has no such entry. */
static uintptr_t dynamic_value(const object_t *object, Elf64_Sxword tag)
{
    const Elf64_Dyn *entry = object->dynamic;

    while (entry->d_tag != DT_NULL && entry->d_tag != tag) {
        entry++;
    }
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

static void rebind_slot(const object_t *object, uintptr_t slot)
{
    const bool is_protected = slot >= object->read_only_begin && slot < object->read_only_end;
    void *page = (void *)page_of(slot);

    smipc_require(!is_protected || mprotect(page, 1, PROT_READ | PROT_WRITE) == 0, "mprotect");
    __atomic_store_n((function_t **)slot, delay_and_stop_kernels, __ATOMIC_RELEASE);
    smipc_require(!is_protected || mprotect(page, 1, PROT_READ) == 0, "mprotect");
}

static void rebind_table(const object_t *object, Elf64_Sxword table_tag, Elf64_Sxword size_tag)
{
    const Elf64_Rela *table = (const Elf64_Rela *)dynamic_value(object, table_tag);
    const size_t count = dynamic_value(object, size_tag) / sizeof(*table);
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_value(object, DT_SYMTAB);
    const char *names = (const char *)dynamic_value(object, DT_STRTAB);

    for (size_t i = 0; i < count; i++) {
        if (strcmp(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name, "opal_delay_abort") ==
            0) {
            rebind_slot(object, object->base + table[i].r_offset);
        }
    }
}

static int rebind_object(struct dl_phdr_info *info, size_t size, void *unused)
{
    object_t object = {.base = info->dlpi_addr};

    (void)size;
    (void)unused;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &info->dlpi_phdr[i];
        const uintptr_t address = object.base + header->p_vaddr;

        /* The loader makes the addresses absolute only in a section that it can write. */
        if (header->p_type == PT_DYNAMIC && (header->p_flags & PF_W) != 0) {
            object.dynamic = (const Elf64_Dyn *)address;
        } else if (header->p_type == PT_GNU_RELRO) {
            object.read_only_begin = page_of(address);
            object.read_only_end = page_of(address + header->p_memsz);
        }
    }
    if (object.dynamic != NULL && (strstr(info->dlpi_name, "/libmpi") != NULL ||
                                   strstr(info->dlpi_name, "open-pal") != NULL)) {
        rebind_table(&object, DT_JMPREL, DT_PLTRELSZ);
        rebind_table(&object, DT_RELA, DT_RELASZ);
    }
    return 0;
}

void smipc_patch_abort(void)
{
    if (delay_abort == NULL) {
        delay_abort = opal_delay_abort;
        dl_iterate_phdr(rebind_object, NULL);
    }
}
