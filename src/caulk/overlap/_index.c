/* Exact Jaccard search by prefix filtering.

   Every gram has a level, which rises with the number of indexed texts that hold it. A text's
   prefix is all its grams up to a cut level, chosen so that the rest are too few to reach the
   threshold alone. Two similar texts therefore share a gram within both prefixes, and only
   prefixes are indexed and looked up. Levels and postings go by a gram's hash: a collision can
   add a candidate but never lose one, and candidates are verified on the characters themselves. */

#include "_index.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)0)
#endif

enum { GRAM = 5, LEVELS = 256, SHADES = 8, WINDOW = 20, WORK = 200000000 };
#define ROLL 0x9E3779B97F4A7C15u
#define PADDING 0x110000u
#define MAX_LENGTH 0x1FFFFFFFu
/* Bounds lean this far to the safe side; the verdict itself is a plain division. */
#define SLACK 1e-6

/* The distinct grams of one text, as a hash set. */
typedef struct {
    uint32_t *chars, *hashes, *starts, *slots;
    uint8_t *levels;
    size_t length, capacity, slot_capacity;
    uint32_t size, mask;
} Grams;

typedef struct {
    size_t chars, grams;
    uint32_t length, key;
} Entry;

/* What the filters need of an entry, kept apart so that it stays in the cache. */
typedef struct {
    uint32_t size, tail;
    uint8_t cut;
} Shape;

typedef struct {
    uint32_t *offsets, *entries;
} Postings;

struct Index {
    double threshold;
    uint32_t count, mask;
    Entry *entries; /* by size, so that a range of sizes is a range of entries */
    Shape *shapes;
    uint32_t *chars, *starts; /* each entry's grams, rarest first */
    uint32_t *first_of_size;
    uint8_t *levels;
    Postings prefixes, anchors;
    uint32_t window; /* the length of an anchor */
    uint64_t *sieve; /* two bits of one word for each anchor, few enough to stay in the cache */
    uint32_t sieve_mask;
    Grams ignored;
};

static inline uint32_t
hash_gram(const uint32_t *gram)
{
    uint64_t a, b;
    memcpy(&a, gram, 8);
    memcpy(&b, gram + 2, 8);
    uint64_t mixed = (a ^ (uint64_t)gram[4] << 11) * 0x9E3779B97F4A7C15u + b * 0xC2B2AE3D27D4EB4Fu;
    return (uint32_t)((mixed ^ mixed >> 29) * 0xD6E8FEB86659FD93u >> 32);
}

static void
grams_free(Grams *set)
{
    free(set->chars);
    free(set->hashes);
    free(set->starts);
    free(set->levels);
    free(set->slots);
}

/* A text shorter than a gram is padded to one. */
static int
grams_load(Grams *set, Text text)
{
    size_t length = text.length < GRAM ? GRAM : text.length;
    if (length > MAX_LENGTH)
        return 0;
    if (length > set->capacity) {
        grams_free(set);
        *set = (Grams){.capacity = length + 256};
        set->chars = malloc(set->capacity * 4);
        set->hashes = malloc(set->capacity * 4);
        set->starts = malloc(set->capacity * 4);
        set->levels = malloc(set->capacity);
        if (!set->chars || !set->hashes || !set->starts || !set->levels)
            return 0;
    }
    uint32_t *restrict chars = set->chars;
    if (text.width == 1)
        for (size_t i = 0; i < text.length; i++)
            chars[i] = ((const uint8_t *)text.data)[i];
    else if (text.width == 2)
        for (size_t i = 0; i < text.length; i++)
            chars[i] = ((const uint16_t *)text.data)[i];
    else
        memcpy(chars, text.data, text.length * 4);
    for (size_t i = text.length; i < GRAM; i++)
        chars[i] = PADDING;
    set->length = length;
    return 1;
}

/* The slot that holds `gram`, or the empty one where it belongs. */
static inline uint32_t *
grams_slot(const Grams *set, const uint32_t *gram, uint32_t hash)
{
    for (uint32_t at = hash & set->mask;; at = (at + 1) & set->mask) {
        uint32_t item = set->slots[at];
        if (!item || (set->hashes[item - 1] == hash
                      && !memcmp(set->chars + set->starts[item - 1], gram, GRAM * 4)))
            return &set->slots[at];
    }
}

/* Collects the loaded text's grams, and gives up once there are more than `most`. */
static int
grams_collect(Grams *shared, size_t step, size_t most, const Grams *ignored)
{
    size_t room = shared->length < most ? shared->length : most + 1, slots = 64;
    while (slots < room * (room < 1024 ? 8 : 2))
        slots *= 2;
    if (slots > shared->slot_capacity) {
        free(shared->slots);
        shared->slots = malloc(slots * 4);
        shared->slot_capacity = shared->slots ? slots : 0;
        if (!shared->slots)
            return 0;
    }
    memset(shared->slots, 0, slots * 4);
    /* A local copy, since the compiler must otherwise reload each field after every store. */
    Grams set = *shared;
    set.mask = (uint32_t)(slots - 1);
    set.size = 0;
    int ignores = ignored && ignored->size;
    for (size_t at = 0; at + GRAM <= set.length && set.size <= most; at += step) {
        const uint32_t *gram = set.chars + at;
        uint32_t hash = hash_gram(gram), *slot = grams_slot(&set, gram, hash);
        if (*slot || (ignores && *grams_slot(ignored, gram, hash)))
            continue;
        set.hashes[set.size] = hash;
        set.starts[set.size] = (uint32_t)at;
        *slot = ++set.size;
    }
    *shared = set;
    return 1;
}

/* The cut level for a text with `counts[level]` grams of each level, and how many lie above it.

   The prefix goes a little past the least that is safe, while grams stay about as rare. A match
   must then share several of them, which spares long documents nearly all verification. */
static Shape
shape_of(const uint32_t *counts, uint32_t size, double threshold)
{
    uint32_t shared = (uint32_t)fmax(ceil(threshold * size - SLACK), 1), taken = counts[0];
    uint32_t least = size - shared + 1, ample = least + 2 + size / 32;
    int cut = 0;
    while (taken < least && cut < LEVELS - 1)
        taken += counts[++cut];
    for (int last = cut + 2 * SHADES; taken < ample && cut < last && cut < LEVELS - 1;)
        taken += counts[++cut];
    return (Shape){size, size - taken, (uint8_t)cut};
}

static int
by_size(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* Gives each bucket its level, and returns size << 32 | key for each text, in order. */
static uint64_t *
rank_grams(Index *index, const Text *texts, size_t total, Grams *set)
{
    size_t buckets = 1024;
    while (buckets < total && buckets < (size_t)1 << 27)
        buckets *= 2;
    uint32_t *seen = calloc(buckets, 4);
    uint64_t *order = malloc(((size_t)index->count + 1) * 8);
    if (!seen || !order)
        goto failed;
    for (uint32_t key = 0; key < index->count; key++) {
        if (!grams_load(set, texts[key]) || !grams_collect(set, 1, MAX_LENGTH, &index->ignored))
            goto failed;
        for (uint32_t i = 0; i < set->size; i++)
            seen[set->hashes[i] & (buckets - 1)]++;
        order[key] = (uint64_t)set->size << 32 | key;
    }
    qsort(order, index->count, 8, by_size);

    size_t used = 0;
    for (size_t i = 0; i < buckets; i++)
        used += seen[i] != 0;
    while (buckets > 1024 && used * 4 < buckets) {
        buckets /= 2;
        for (size_t i = 0; i < buckets; i++)
            seen[i] += seen[i + buckets];
    }
    index->mask = (uint32_t)(buckets - 1);
    if (!(index->levels = malloc(buckets)))
        goto failed;
    /* Shades split the grams of one frequency, so that a cut can fall among those of a template. */
    for (size_t i = 0; i < buckets; i++) {
        int rank = 1;
        for (uint32_t bound = 1; seen[i] > bound && rank < LEVELS / SHADES - 1; rank++)
            bound += (bound + 1) / 2;
        index->levels[i] = seen[i] ? (uint8_t)(rank * SHADES + i % SHADES) : 0;
    }
    free(seen);
    return order;
failed:
    free(seen);
    free(order);
    return NULL;
}

static void
count_levels(const Index *index, Grams *set, uint32_t *restrict counts)
{
    const uint8_t *levels = index->levels;
    const uint32_t *hashes = set->hashes, mask = index->mask, size = set->size;
    uint8_t *restrict found = set->levels;
    memset(counts, 0, LEVELS * 4);
    for (uint32_t i = 0; i < size; i++)
        found[i] = levels[hashes[i] & mask];
    for (uint32_t i = 0; i < size; i++)
        counts[found[i]]++;
}

/* A contained text is looked up by its anchor: a window around its rarest gram. */
static size_t
anchor_start(const Index *index, const Entry *entry)
{
    size_t last = entry->length < index->window ? 0 : entry->length - index->window;
    return index->starts[entry->grams] < last ? index->starts[entry->grams] : last;
}

/* A polynomial, so that a search can roll it along a text. Its high bits are the good ones. */
static uint64_t
hash_anchor(const Index *index, const Entry *entry)
{
    const uint32_t *chars = index->chars + entry->chars + anchor_start(index, entry);
    uint64_t hash = 0;
    for (size_t i = 0; i < index->window && i < entry->length; i++)
        hash = (hash + chars[i]) * ROLL;
    return hash;
}

static inline uint64_t
sieve_bits(uint64_t hash)
{
    return (uint64_t)1 << (hash >> 26 & 63) | (uint64_t)1 << (hash >> 20 & 63);
}

static int
post(const Index *index, Postings *postings, int anchor_only)
{
    size_t buckets = (size_t)index->mask + 1, total = 0;
    if (!(postings->offsets = calloc(buckets + 1, 4)))
        return 0;
    for (int filling = 0; filling < 2; filling++) {
        for (uint32_t e = index->count; e-- > 0;) {
            const Entry *entry = &index->entries[e];
            const Shape *shape = &index->shapes[e];
            uint32_t prefix = anchor_only ? shape->size > 0 : shape->size - shape->tail;
            for (uint32_t i = 0; i < prefix; i++) {
                const uint32_t *gram = index->chars + entry->chars + index->starts[entry->grams + i];
                uint32_t hash = anchor_only ? hash_anchor(index, entry) >> 32 : hash_gram(gram);
                uint32_t *offset = &postings->offsets[hash & index->mask];
                if (filling)
                    postings->entries[--*offset] = e;
                else
                    ++*offset;
            }
        }
        if (filling)
            break;
        for (size_t i = 0; i <= buckets; i++)
            postings->offsets[i] = (uint32_t)(total += postings->offsets[i]);
        if (total > UINT32_MAX || !(postings->entries = malloc((total + 1) * 4)))
            return 0;
    }
    return 1;
}

static int
fill_sieve(Index *index)
{
    size_t words = 16;
    while (words < index->count / 2)
        words *= 2;
    index->sieve_mask = (uint32_t)(words - 1);
    index->sieve = calloc(words, 8);
    for (uint32_t e = 0; index->sieve && e < index->count; e++) {
        uint64_t hash = index->shapes[e].size ? hash_anchor(index, &index->entries[e]) : 0;
        index->sieve[hash >> 32 & index->sieve_mask] |= sieve_bits(hash);
    }
    return index->sieve != NULL;
}

static int
build(Index *index, const Text *texts, Grams *set)
{
    size_t total = 0, chars = 0, grams = 0, count = index->count;
    index->window = WINDOW;
    for (size_t key = 0; key < count; key++) {
        total += texts[key].length + GRAM;
        if (texts[key].length >= GRAM && texts[key].length < index->window)
            index->window = (uint32_t)texts[key].length;
    }
    uint64_t *order = rank_grams(index, texts, total, set);
    if (!order)
        return 0;
    size_t largest = count ? order[count - 1] >> 32 : 0;
    index->entries = malloc((count + 1) * sizeof(Entry));
    index->shapes = calloc(count + 1, sizeof(Shape));
    index->chars = malloc((total + 1) * 4);
    index->starts = malloc((total + 1) * 4);
    index->first_of_size = malloc((largest + 2) * 4);
    int ok = index->entries && index->shapes && index->chars && index->starts
             && index->first_of_size;
    for (size_t e = 0; ok && e < count; e++) {
        uint32_t key = (uint32_t)order[e], counts[LEVELS];
        ok = grams_load(set, texts[key]) && grams_collect(set, 1, MAX_LENGTH, &index->ignored);
        if (!ok)
            break;
        count_levels(index, set, counts);
        index->entries[e] = (Entry){chars, grams, (uint32_t)texts[key].length, key};
        if (set->size)
            index->shapes[e] = shape_of(counts, set->size, index->threshold);
        for (uint32_t level = 0, end = 0; level < LEVELS; level++)
            counts[level] = end += counts[level];
        for (uint32_t i = 0; i < set->size; i++)
            index->starts[grams + --counts[set->levels[i]]] = set->starts[i];
        memcpy(index->chars + chars, set->chars, set->length * 4);
        chars += set->length;
        grams += set->size;
    }
    free(order);
    for (size_t size = 0, e = 0; ok && size <= largest + 1; size++) {
        while (e < count && index->shapes[e].size < size)
            e++;
        index->first_of_size[size] = (uint32_t)e;
    }
    return ok && post(index, &index->prefixes, 0) && post(index, &index->anchors, 1)
           && fill_sieve(index);
}

Index *
index_new(const Text *texts, size_t count, double threshold, Text ignored)
{
    Index *index = count < UINT32_MAX ? calloc(1, sizeof(Index)) : NULL;
    if (!index)
        return NULL;
    index->threshold = threshold;
    index->count = (uint32_t)count;
    Grams set = {0};
    int ok = !ignored.length || (grams_load(&index->ignored, ignored)
                                 && grams_collect(&index->ignored, GRAM, MAX_LENGTH, NULL));
    ok = ok && build(index, texts, &set);
    grams_free(&set);
    if (!ok)
        index_free(index);
    return ok ? index : NULL;
}

void
index_free(Index *index)
{
    if (!index)
        return;
    void *parts[] = {index->entries,          index->shapes,           index->chars,
                     index->starts,           index->first_of_size,    index->levels,
                     index->prefixes.offsets, index->prefixes.entries, index->anchors.offsets,
                     index->anchors.entries,  index->sieve};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        free(parts[i]);
    grams_free(&index->ignored);
    free(index);
}

static int
add_hit(Hits *hits, size_t row, uint32_t key, double similarity)
{
    if (hits->count == hits->capacity) {
        size_t capacity = hits->capacity * 2 + 64;
        Hit *items = realloc(hits->items, capacity * sizeof(Hit));
        if (!items)
            return 0;
        hits->items = items;
        hits->capacity = capacity;
    }
    hits->items[hits->count++] = (Hit){(uint32_t)row, key, similarity};
    return 1;
}

/* Counts in `shared` the prefix grams that each entry of a fitting size has in common with `set`,
   lists those entries in `found`, and returns how many there are. */
static uint32_t
find_candidates(const Index *index, const Grams *set, Shape shape, uint32_t largest,
                uint32_t *restrict probes, uint32_t *restrict shared, uint32_t *restrict found,
                size_t *work)
{
    double low = ceil(index->threshold * shape.size - SLACK);
    double high = floor(shape.size / index->threshold + SLACK);
    if (low > largest)
        return 0;
    uint32_t first = index->first_of_size[(uint32_t)fmax(low, 1)];
    uint32_t end = index->first_of_size[(uint32_t)fmin(high, largest) + 1];
    const uint32_t *offsets = index->prefixes.offsets, *entries = index->prefixes.entries;
    uint32_t count = 0, candidates = 0;
    for (uint32_t i = 0; i < shape.size; i++) {
        probes[count] = set->hashes[i] & index->mask;
        count += (uint8_t)(set->levels[i] - 1) < shape.cut;
    }
    for (uint32_t i = 0; i < count; i++)
        PREFETCH(entries + offsets[probes[i]]);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = offsets[probes[i]], stop = offsets[probes[i] + 1];
        for (uint32_t above = stop; above - at > 16;) {
            uint32_t middle = at + (above - at) / 2;
            *(entries[middle] < first ? &at : &above) = middle;
        }
        *work += stop - at;
        for (; at < stop && entries[at] < end; at++) {
            uint32_t e = entries[at], fits = e >= first;
            found[candidates] = e;
            candidates += fits & !shared[e];
            shared[e] += fits & (shared[e] < MAX_LENGTH);
        }
    }
    return candidates;
}

/* The grams that an entry shares with `set`, or 0 as soon as they cannot come to `needed`. */
static uint32_t
verify(const Index *index, uint32_t e, const Grams *set, uint32_t needed, size_t *work)
{
    const uint32_t *chars = index->chars + index->entries[e].chars;
    const uint32_t *starts = index->starts + index->entries[e].grams;
    uint32_t size = index->shapes[e].size, possible = size, i = 0;
    for (; i < size && possible >= needed; i++)
        possible -= !*grams_slot(set, chars + starts[i], hash_gram(chars + starts[i]));
    *work += i;
    return possible >= needed ? possible : 0;
}

int
index_near(const Index *index, const Text *texts, size_t count, size_t *next, size_t limit,
           Hits *hits)
{
    uint32_t largest = index->count ? index->shapes[index->count - 1].size : 0, counts[LEVELS];
    double threshold = index->threshold, share = threshold / (1 + threshold);
    size_t most = (size_t)fmin(largest / threshold + 1, MAX_LENGTH), longest = 0, work = 0;
    for (size_t row = *next; row < count; row++)
        longest = texts[row].length > longest ? texts[row].length : longest;
    Grams set = {0};
    uint32_t *shared = calloc((size_t)index->count + 1, 4);
    uint32_t *found = malloc(((size_t)index->count + 1) * 4);
    uint32_t *probes = malloc(((longest < most ? longest : most) + 2) * 4);
    int ok = shared && found && probes;
    for (; ok && *next < count && hits->count < limit && work < WORK; ++*next) {
        if (!texts[*next].length)
            continue;
        ok = grams_load(&set, texts[*next]) && grams_collect(&set, 1, most, &index->ignored);
        if (!ok || !set.size || set.size > most)
            continue;
        count_levels(index, &set, counts);
        Shape ours = shape_of(counts, set.size, threshold);
        uint32_t candidates =
            find_candidates(index, &set, ours, largest, probes, shared, found, &work);
        for (uint32_t i = 0; ok && i < candidates; i++) {
            uint32_t e = found[i];
            Shape theirs = index->shapes[e];
            /* Whatever they share above the lower cut is in the tail of the text that has it. */
            uint32_t possible = shared[e] + (theirs.cut <= ours.cut ? theirs.tail : ours.tail);
            double both = (double)ours.size + theirs.size, needed = share * both - SLACK;
            shared[e] = 0;
            if (possible < needed)
                continue;
            uint32_t common = verify(index, e, &set, (uint32_t)fmax(ceil(needed), 1), &work);
            if (common / (both - common) >= threshold)
                ok = add_hit(hits, *next, index->entries[e].key, common / (both - common));
        }
    }
    grams_free(&set);
    free(shared);
    free(found);
    free(probes);
    return ok;
}

int
index_contained(const Index *index, const Text *texts, size_t count, size_t *next, size_t limit,
                Hits *hits)
{
    Grams set = {0};
    const uint32_t *offsets = index->anchors.offsets;
    uint32_t *last_row = calloc((size_t)index->count + 1, 4);
    size_t work = 0, window = index->window;
    const uint64_t *sieve = index->sieve, sieve_mask = index->sieve_mask;
    uint64_t weight = 1;
    for (size_t i = 0; i < window; i++)
        weight *= ROLL;
    int ok = last_row != NULL;
    for (; ok && *next < count && hits->count < limit && work < WORK; ++*next) {
        size_t length = texts[*next].length;
        ok = grams_load(&set, texts[*next]);
        uint64_t hash = 0;
        for (size_t end = 0; ok && end < length; end++) {
            uint64_t leaving = end < window ? 0 : set.chars[end - window] * weight;
            hash = (hash + (set.chars[end] - leaving)) * ROLL;
            if (sieve_bits(hash) & ~sieve[hash >> 32 & sieve_mask] || end + 1 < window)
                continue;
            size_t at = end + 1 - window, bucket = hash >> 32 & index->mask;
            for (uint32_t p = offsets[bucket]; ok && p < offsets[bucket + 1]; p++, work++) {
                uint32_t e = index->anchors.entries[p];
                const Entry *entry = &index->entries[e];
                size_t before = anchor_start(index, entry);
                if (last_row[e] == *next + 1 || entry->length < GRAM || entry->length >= length
                    || before > at || at - before + entry->length > length
                    || memcmp(set.chars + at - before, index->chars + entry->chars,
                              (size_t)entry->length * 4))
                    continue;
                last_row[e] = (uint32_t)*next + 1;
                ok = add_hit(hits, *next, entry->key, (double)entry->length / length);
            }
        }
    }
    grams_free(&set);
    free(last_row);
    return ok;
}
