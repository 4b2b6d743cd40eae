/* How long transfers would take on the machine's links. Only their capacity counts, not latency.
 *
 * A stream's transfers follow each other, and those of different streams run at once and share the
 * links fairly. A kernel is taken to use all of its links throughout. The unit is the time of one
 * byte on an NVLink. */
#include "config.h"

#include "fakecuda/driver.h"

#include <math.h>
#include <stdlib.h>

/* Each direction is a resource. */
enum {
    NVLINK_OUT = 0,
    NVLINK_IN = NVLINK_OUT + FAKE_MAX_DEVICES,
    PCIE_OUT = NVLINK_IN + FAKE_MAX_DEVICES,
    PCIE_IN = PCIE_OUT + FAKE_MAX_DEVICES,
    MESH = PCIE_IN + FAKE_MAX_DEVICES,
    RESOURCES = MESH + FAKE_MAX_DEVICES * FAKE_MAX_DEVICES
};

#define NEGLIGIBLE 1e-9

struct flow {
    double use[RESOURCES]; /* the share of each that it would take alone */
    double left;           /* the time that it would still take alone */
    double speed;          /* now, as a share of that alone */
    bool can_grow;
};

static void add_bytes(double *time, int from, int to, bool is_read, double bytes)
{
    if (from == FAKECUDA_HOST) {
        time[PCIE_IN + to] += bytes * FAKECUDA_PCIE_TIME;
    } else if (to == FAKECUDA_HOST) {
        time[PCIE_OUT + from] += bytes * FAKECUDA_PCIE_TIME;
    } else if (fake_links() == FAKE_LINKS_PCIE) {
        time[PCIE_OUT + from] += bytes * FAKECUDA_PCIE_TIME;
        time[PCIE_IN + to] += bytes * FAKECUDA_PCIE_TIME * (is_read ? 2 : 1);
    } else if (fake_links() == FAKE_LINKS_SWITCH) {
        time[NVLINK_OUT + from] += bytes;
        time[NVLINK_IN + to] += bytes;
    } else {
        time[MESH + from * FAKE_MAX_DEVICES + to] += bytes;
    }
}

static void describe(struct flow *flow, const struct fakecuda_transfer *transfer)
{
    for (int from = 0; from <= FAKECUDA_HOST; from++) {
        for (int to = 0; to <= FAKECUDA_HOST; to++) {
            if (from != to) {
                add_bytes(flow->use, from, to, from != transfer->gpu,
                          (double)transfer->bytes[from][to]);
            }
        }
    }
    for (int i = 0; i < RESOURCES; i++) {
        flow->left = flow->use[i] > flow->left ? flow->use[i] : flow->left;
    }
    for (int i = 0; i < RESOURCES && flow->left > 0; i++) {
        flow->use[i] /= flow->left;
    }
}

/* Raises the speeds that can grow until a further resource is full. False if there are none. */
static bool speed_up(struct flow *flows, size_t count)
{
    double gain = INFINITY;
    int fullest = 0;
    for (int i = 0; i < RESOURCES; i++) {
        double room = 1;
        double demand = 0;
        for (const struct flow *flow = flows; flow < flows + count; flow++) {
            room -= flow->speed * flow->use[i];
            demand += flow->can_grow ? flow->use[i] : 0;
        }
        if (demand > 0 && room / demand < gain) {
            gain = room / demand;
            fullest = i;
        }
    }
    for (struct flow *flow = flows; flow < flows + count; flow++) {
        flow->speed += flow->can_grow ? gain : 0;
        flow->can_grow = flow->can_grow && flow->use[fullest] == 0;
    }
    return !isinf(gain);
}

/* Until the next flow ends. Returns the time, or 0 if all had ended. */
static double advance(struct flow *flows, const struct fakecuda_transfer *transfers, size_t count)
{
    double time = INFINITY;
    for (size_t i = 0; i < count; i++) {
        flows[i].speed = 0;
        flows[i].can_grow = flows[i].left > 0;
        for (size_t earlier = 0; earlier < i; earlier++) {
            flows[i].can_grow &=
                transfers[earlier].stream != transfers[i].stream || flows[earlier].left == 0;
        }
    }
    while (speed_up(flows, count)) {
    }
    for (const struct flow *flow = flows; flow < flows + count; flow++) {
        time = flow->speed > 0 && flow->left / flow->speed < time ? flow->left / flow->speed : time;
    }
    if (isinf(time)) {
        return 0;
    }
    for (struct flow *flow = flows; flow < flows + count; flow++) {
        const double done = flow->speed * time;
        flow->left = done < flow->left * (1 - NEGLIGIBLE) ? flow->left - done : 0;
    }
    return time;
}

double fakecuda_link_time(const struct fakecuda_transfer *transfers, size_t count)
{
    struct flow *const flows = fake_allocate((count + 1) * sizeof(*flows));
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        flows[i] = (struct flow){0};
        describe(&flows[i], &transfers[i]);
    }
    for (double time = 0; (time = advance(flows, transfers, count)) > 0;) {
        total += time;
    }
    free(flows);
    return total;
}
