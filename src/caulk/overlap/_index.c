/* Exact Jaccard search by prefix filtering.

   Every gram has a level, which rises with the number of indexed texts that hold it. A text's
   prefix is all its grams up to a cut level, chosen so that the rest are too few to reach the
   threshold alone. Two similar texts therefore share a gram within both prefixes, and only
   prefixes are indexed and looked up. Levels and postings go by a gram's hash: a collision can
   add a candidate but never lose one, and candidates are verified on the characters themselves. */

#include "_search.h"

#include <math.h>

#if defined(__GNUC__)
#define BITS(word) __builtin_popcountll(word)
#else
static inline int
BITS(uint64_t word)
{
    word -= word >> 1 & 0x5555555555555555u;
    word = (word & 0x3333333333333333u) + (word >> 2 & 0x3333333333333333u);
    return (int)(((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0Fu) * 0x0101010101010101u >> 56);
}
#endif
#if defined(__GNUC__) && defined(__x86_64__)
#define COUNTS_BITS __attribute__((target("popcnt")))
#else
#define COUNTS_BITS
#endif

enum { LEVELS = 256, SHADES = 8, STEP = 16, LISTED = 1024 };

typedef struct {
    size_t chars, grams;
    uint32_t key;
} Entry;

/* What the filters need of an entry, kept apart so that it stays in the cache. */
typedef struct {
    uint32_t size, tail;
    uint8_t cut;
} Shape;

/* Each gram flips one bit, so two texts differ in at least as many grams as their bits do. */
typedef struct {
    uint64_t low, high;
} Sketch;

typedef struct {
    double threshold;
    uint32_t count, mask;
    Entry *entries; /* by size, so that a range of sizes is a range of entries */
    Shape *shapes;
    Sketch *sketches;
    uint32_t *chars, *starts; /* each entry's grams, rarest first */
    uint32_t *first_of_size;
    uint8_t *levels;
    uint32_t *offsets, *postings; /* for each bucket, the entries that have it in their prefix */
} Index;

static inline int
grams_of(Grams *set, Wide *wide, Text text, size_t most)
{
    return widen(wide, text) && grams_collect(set, wide->chars, wide->length, most);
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

/* Gives each bucket its level, and returns size << 32 | key for each text, in order. */
static uint64_t *
rank_grams(Index *index, const Text *texts, size_t total, Grams *set, Wide *wide)
{
    size_t buckets = 1024;
    while (buckets < total && buckets < (size_t)1 << 27)
        buckets *= 2;
    uint32_t *seen = calloc(buckets, 4);
    uint64_t *order = malloc(((size_t)index->count + 1) * 8);
    if (!seen || !order)
        goto failed;
    for (uint32_t key = 0; key < index->count; key++) {
        if (!grams_of(set, wide, texts[key], MAX_LENGTH))
            goto failed;
        for (uint32_t i = 0; i < set->size; i++)
            seen[set->hashes[i] & (buckets - 1)]++;
        order[key] = (uint64_t)set->size << 32 | key;
    }
    qsort(order, index->count, 8, ascending);

    size_t used = 0;
    for (size_t i = 0; i < buckets; i++)
        used += seen[i] != 0;
    while (buckets > 1024 && used * 4 < buckets) {
        buckets /= 2;
        for (size_t i = 0; i < buckets; i++)
            seen[i] += seen[i + buckets];
    }
    index->mask = (uint32_t)(buckets - 1);
    if (!(index->levels = calloc(buckets, 1)))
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

/* Marks each gram with its level, and counts those of each level. */
static Sketch
count_levels(const Index *index, Grams *set, uint32_t *restrict counts)
{
    const uint8_t *levels = index->levels;
    const uint32_t *hashes = set->hashes, mask = index->mask, size = set->size;
    uint8_t *restrict found = set->marks;
    uint64_t all = 0, high = 0;
    memset(counts, 0, LEVELS * 4);
    for (uint32_t i = 0; i < size; i++)
        found[i] = levels[hashes[i] & mask];
    for (uint32_t i = 0; i < size; i++) {
        uint64_t bit = (uint64_t)1 << (hashes[i] >> 26);
        all ^= bit;
        high ^= bit & -(uint64_t)(hashes[i] >> 25 & 1);
        counts[found[i]]++;
    }
    return (Sketch){all ^ high, high};
}

static int
post(Index *index)
{
    size_t buckets = (size_t)index->mask + 1, total = 0;
    if (!(index->offsets = calloc(buckets + 1, 4)))
        return 0;
    for (int filling = 0; filling < 2; filling++) {
        for (uint32_t e = index->count; e-- > 0;) {
            const Entry *entry = &index->entries[e];
            for (uint32_t i = 0; i < index->shapes[e].size - index->shapes[e].tail; i++) {
                const uint32_t *gram = index->chars + entry->chars + index->starts[entry->grams + i];
                uint32_t *offset = &index->offsets[hash_gram(gram) & index->mask];
                if (filling)
                    index->postings[--*offset] = e;
                else
                    ++*offset;
            }
        }
        if (filling)
            break;
        for (size_t i = 0; i <= buckets; i++)
            index->offsets[i] = (uint32_t)(total += index->offsets[i]);
        if (total > UINT32_MAX || !(index->postings = calloc(total + STEP, 4)))
            return 0;
    }
    return 1;
}

static int
build(Index *index, const Text *texts, Grams *set, Wide *wide)
{
    size_t total = 0, chars = 0, grams = 0, count = index->count;
    for (size_t key = 0; key < count; key++)
        total += texts[key].length + GRAM;
    uint64_t *order = rank_grams(index, texts, total, set, wide);
    if (!order)
        return 0;
    size_t largest = count ? order[count - 1] >> 32 : 0;
    index->entries = malloc((count + 1) * sizeof(Entry));
    index->shapes = calloc(count + 1, sizeof(Shape));
    index->sketches = calloc(count + 1, sizeof(Sketch));
    index->chars = calloc(total + 1, 4);
    index->starts = calloc(total + 1, 4);
    index->first_of_size = malloc((largest + 2) * 4);
    int ok = index->entries && index->shapes && index->sketches && index->chars && index->starts
             && index->first_of_size;
    for (size_t e = 0; ok && e < count; e++) {
        uint32_t key = (uint32_t)order[e], counts[LEVELS];
        if (!(ok = grams_of(set, wide, texts[key], MAX_LENGTH)))
            break;
        index->sketches[e] = count_levels(index, set, counts);
        index->entries[e] = (Entry){chars, grams, key};
        index->shapes[e] = shape_of(counts, set->size, index->threshold);
        for (uint32_t level = 0, end = 0; level < LEVELS; level++)
            counts[level] = end += counts[level];
        for (uint32_t i = 0; i < set->size; i++)
            index->starts[grams + --counts[set->marks[i]]] = set->starts[i];
        memcpy(index->chars + chars, wide->chars, wide->length * 4);
        chars += wide->length;
        grams += set->size;
    }
    free(order);
    for (size_t size = 0, e = 0; ok && size <= largest + 1; size++) {
        while (e < count && index->shapes[e].size < size)
            e++;
        index->first_of_size[size] = (uint32_t)e;
    }
    return ok && post(index);
}

void *
index_new(const Text *texts, size_t count, double threshold)
{
    Index *index = count < UINT32_MAX ? calloc(1, sizeof(Index)) : NULL;
    if (!index)
        return NULL;
    index->threshold = threshold;
    index->count = (uint32_t)count;
    Grams set = {0};
    Wide wide = {0};
    int ok = build(index, texts, &set, &wide);
    grams_free(&set);
    free(wide.chars);
    if (!ok)
        index_free(index);
    return ok ? index : NULL;
}

void
index_free(void *given)
{
    Index *index = given;
    if (!index)
        return;
    void *parts[] = {index->entries, index->shapes,  index->sketches,
                     index->chars,   index->starts,  index->first_of_size,
                     index->levels,  index->offsets, index->postings};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        free(parts[i]);
    free(index);
}

/* The first of the postings from `at` to `stop` that is at least `entry`. */
static inline uint32_t
first_from(const uint32_t *postings, uint32_t at, uint32_t stop, uint32_t entry)
{
    for (uint32_t length = stop - at; length;) {
        uint32_t half = length / 2, is_below = postings[at + half] < entry;
        at += is_below ? length - half : 0;
        length = half;
    }
    return at;
}

/* Counts in `shared` the prefix grams that each entry of a fitting size and sketch has in common
   with `set`, lists those entries in `found`, and returns how many there are. */
COUNTS_BITS static uint32_t
find_candidates(const Index *index, const Grams *set, Shape shape, Sketch ours, uint32_t largest,
                uint32_t *restrict probes, uint32_t *restrict shared, uint32_t *restrict found,
                size_t *work)
{
    double threshold = index->threshold, low = ceil(threshold * shape.size - SLACK);
    double high = floor(shape.size / threshold + SLACK);
    if (low > largest)
        return 0;
    uint32_t first = index->first_of_size[(uint32_t)fmax(low, 1)];
    uint32_t end = index->first_of_size[(uint32_t)fmin(high, largest) + 1];
    int apart = (int)fmin((1 - threshold) / (1 + threshold) * (shape.size + high) + SLACK, 128);
    const uint32_t *offsets = index->offsets, *postings = index->postings, mask = index->mask;
    const Sketch *sketches = index->sketches;
    uint32_t count = 0, candidates = 0;
    for (uint32_t i = 0; i < shape.size; i++) {
        probes[count] = set->hashes[i] & mask;
        count += (uint8_t)(set->marks[i] - 1) < shape.cut;
    }
    for (uint32_t i = 0; i < count; i++)
        PREFETCH(postings + offsets[probes[i]]);
    /* Lists are short, so they are first put end to end: a loop for each would mostly mispredict. */
    uint32_t listed[LISTED + STEP], length = 0;
    for (uint32_t i = 0, at = 0, stop = 0; i < count || at < stop || length;) {
        if (at >= stop && i < count) {
            at = offsets[probes[i]], stop = offsets[probes[i] + 1], i++;
            if (stop - at > 4 * STEP) {
                stop = first_from(postings, at, stop, end);
                at = first_from(postings, at, stop, first);
            }
            *work += stop - at;
        }
        uint32_t taken = stop - at < STEP ? stop - at : STEP;
        memcpy(listed + length, postings + at, STEP * 4);
        at += taken, length += taken;
        if (length < LISTED && (i < count || at < stop))
            continue;
        for (uint32_t k = 0; k < length; k++) {
            uint32_t e = listed[k];
            if (BITS(sketches[e].low ^ ours.low) + BITS(sketches[e].high ^ ours.high) > apart)
                continue;
            uint32_t fits = e - first < end - first;
            found[candidates] = e;
            candidates += fits & !shared[e];
            shared[e] += fits & (shared[e] < MAX_LENGTH);
        }
        length = 0;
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
index_near(const void *given, const Text *texts, size_t count, size_t *next, size_t limit,
           Hits *hits)
{
    const Index *index = given;
    uint32_t largest = index->count ? index->shapes[index->count - 1].size : 0, counts[LEVELS];
    double threshold = index->threshold, share = threshold / (1 + threshold);
    size_t most = (size_t)fmin(largest / threshold + 1, MAX_LENGTH), longest = 0, work = 0;
    for (size_t row = *next; row < count; row++)
        longest = texts[row].length > longest ? texts[row].length : longest;
    Grams set = {0};
    Wide wide = {0};
    uint32_t *shared = calloc((size_t)index->count + 1, 4);
    uint32_t *found = malloc(((size_t)index->count + 1) * 4);
    uint32_t *probes = malloc(((longest < most ? longest : most) + 2) * 4);
    int ok = shared && found && probes;
    for (; ok && *next < count && hits->count < limit && work < WORK; ++*next) {
        if (!texts[*next].length)
            continue;
        ok = grams_of(&set, &wide, texts[*next], most);
        if (!ok || set.size > most)
            continue;
        Sketch sketch = count_levels(index, &set, counts);
        Shape ours = shape_of(counts, set.size, threshold);
        uint32_t candidates =
            find_candidates(index, &set, ours, sketch, largest, probes, shared, found, &work);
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
    free(wide.chars);
    free(shared);
    free(found);
    free(probes);
    return ok;
}
