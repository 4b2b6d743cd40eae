/* What the user has assigned to MCA parameters, whatever their names, and where. */
#ifndef SMIPC_UTIL_ASSIGNMENTS_H
#define SMIPC_UTIL_ASSIGNMENTS_H

#include <stddef.h>

typedef struct smipc_assignment {
    struct smipc_assignment *next;
    const char *name;
    const char *value;  /* without comment, quotes and blanks */
    const char *origin; /* for messages, after the word "in" */
    char storage[];
} smipc_assignment_t;

/* The strongest first. All components share the list, so that the files are read once. */
extern smipc_assignment_t *smipc_assignments;

/* Adds one that overrides all earlier ones. `file` is NULL for the environment, and `line` is 0 if
 * it is not known. */
void smipc_assignments_add(const char *name, size_t name_length, const char *value,
                           const char *file, int line);
/* The one that counts for a name, or NULL. Case does not matter. */
const smipc_assignment_t *smipc_assignment_to(const char *name);
void smipc_assignments_clear(void);

#endif
