#include "upcaster.h"

// WebAssembly is little-endian, and aligns each field to its size.
struct old_stats {
    int32_t health, mana;
};

struct new_stats {
    float health;
    int32_t mana, shield;
};

static up_result health_to_ratio(up_bytes record) {
    struct old_stats old;
    memcpy(&old, record.data, sizeof old);
    if (old.health < 0) return up_fail("health is %d", old.health);
    struct new_stats new = {.health = (float)old.health / 100, .mana = old.mana};
    return up_replace(&new, sizeof new);
}

const up_plugin plugin = {
    .name = "PLUGIN_NAME",
    UP_STEPS({
        .from = 1,
        .to = 2,
        .run = health_to_ratio,
        .summary = "health becomes a ratio, and there is a shield",
        .old_size = sizeof(struct old_stats),
        .new_size = sizeof(struct new_stats),
        UP_EXAMPLES({"4b000000c8000000", "0000403fc800000000000000"}),
    }),
};
