/* The MCA parameters of all components, and how their assignments become settings. */
#ifndef SMIPC_UTIL_PARAMETERS_H
#define SMIPC_UTIL_PARAMETERS_H

#include "util/base.h"

typedef enum smipc_parameter_kind {
    SMIPC_PARAMETER_BYTES, /* held in a size_t, as are a count and a level */
    SMIPC_PARAMETER_COUNT,
    SMIPC_PARAMETER_LEVEL,    /* a count that can also be turned on or off */
    SMIPC_PARAMETER_PRIORITY, /* an int */
    SMIPC_PARAMETER_FLAG,     /* a bool */
    SMIPC_PARAMETER_LANES,
    SMIPC_PARAMETER_TUNING,
    SMIPC_PARAMETER_TEXT /* a string, which a higher layer reads and checks */
} smipc_parameter_kind_t;

typedef struct smipc_parameter {
    const char *name;
    smipc_parameter_kind_t kind;
    void *value;         /* in smipc_settings */
    const char *initial; /* as a user would write it */
    size_t least;        /* the range is only for those in a size_t */
    size_t most;
    const char *help;
} smipc_parameter_t;

enum {
    SMIPC_PARAMETERS_MAX = 64
};

/* Ends with one that has no name. */
extern const smipc_parameter_t smipc_parameters[SMIPC_PARAMETERS_MAX];

/* The text that is assigned to it, or else its default. */
const char *smipc_parameter_text(const smipc_parameter_t *parameter);
/* Sets it from that text. If that is not valid, it sets the default and returns false. Only the
 * tuning says anything then. */
bool smipc_parameter_apply(const smipc_parameter_t *parameter);
/* Sets all. False after saying what is wrong. */
bool smipc_parameters_apply(void);
/* Warns of each name that seems meant for smipc, and that neither it nor `is_known` knows. */
void smipc_parameters_warn_of_typos(bool (*is_known)(const char *name));

#endif
