#include "config.h"

#include "util/assignments.h"

#include "util/base.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char environment[] = "the environment or on the command line";
static const char project[] = "ompi_"; /* Open MPI takes each name with this in front too */

smipc_assignment_t *smipc_assignments;

/* Open MPI 5's launcher passes the lines of some files on as variables. */
static bool repeats_a_file(const smipc_assignment_t *variable)
{
    const smipc_assignment_t *each = smipc_assignments;

    while (each != NULL && (strcasecmp(each->name, variable->name) != 0 ||
                            strcmp(each->origin, environment) == 0)) {
        each = each->next;
    }
    return each != NULL && strcmp(each->value, variable->value) == 0;
}

void smipc_assignments_add(const char *name, size_t name_length, const char *value,
                           const char *file, int line)
{
    const size_t skipped = strncmp(name, project, strlen(project)) == 0 ? strlen(project) : 0;
    const size_t name_size = name_length - skipped + 1;
    const size_t value_size = strlen(value) + 1;
    const size_t origin_size = sizeof(environment) + (file != NULL ? strlen(file) : 0);
    smipc_assignment_t *added =
        smipc_allocate_zeroed(sizeof(*added) + name_size + value_size + origin_size);
    char *origin = added->storage + name_size + value_size;

    added->name = memcpy(added->storage, name + skipped, name_size - 1);
    added->value = smipc_trim_value(memcpy(added->storage + name_size, value, value_size));
    added->origin = origin;
    if (file != NULL && line != 0) {
        snprintf(origin, origin_size, "%s, line %d", file, line);
    } else {
        snprintf(origin, origin_size, "%s", file != NULL ? file : environment);
    }
    if (file == NULL && repeats_a_file(added)) {
        free(added);
        return;
    }
    added->next = smipc_assignments;
    smipc_assignments = added;
}

const smipc_assignment_t *smipc_assignment_to(const char *name)
{
    const smipc_assignment_t *each = smipc_assignments;

    while (each != NULL && strcasecmp(each->name, name) != 0) {
        each = each->next;
    }
    return each;
}

void smipc_assignments_clear(void)
{
    while (smipc_assignments != NULL) {
        smipc_assignment_t *first = smipc_assignments;

        smipc_assignments = first->next;
        free(first);
    }
}
