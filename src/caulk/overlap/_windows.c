/* Searches that roll a window along a text: for other texts inside it, and for a template.
   plain_kernel.py says what they find. Windows are known by a hash of 64 bits. */

#include "_search.h"

#include <math.h>

enum { BETWEEN = 0x1D, BLOCK = 1024 };

/* A polynomial, so that it can be rolled along a text. Its high bits are the good ones. */
static inline uint64_t
hash_window(const uint32_t *chars, size_t window)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < window; i++)
        hash = (hash + chars[i] + 1) * ROLL;
    return hash;
}

static inline uint64_t
weight_of_first(size_t window)
{
    uint64_t weight = 1;
    for (size_t i = 0; i < window; i++)
        weight *= ROLL;
    return weight;
}

/* The hash of the window that starts one character later. */
static inline uint64_t
rolled(uint64_t hash, const uint32_t *chars, size_t window, uint64_t weight)
{
    return (hash + (chars[window] + 1 - (chars[0] + 1) * weight)) * ROLL;
}

/* A count for each hash. */
struct Windows {
    size_t mask;
    struct Slot {
        uint64_t hash;
        uint32_t count, last_text;
    } slots[];
};

static Windows *
windows_for(size_t count)
{
    size_t slots = 64;
    while (slots < count * (count < 4096 ? 8 : 2))
        slots *= 2;
    Windows *table = calloc(1, sizeof(Windows) + slots * sizeof(struct Slot));
    if (table)
        table->mask = slots - 1;
    return table;
}

static inline size_t
slot_of(const Windows *table, uint64_t hash)
{
    size_t at = hash >> 32 & table->mask;
    while (table->slots[at].hash != hash && table->slots[at].count)
        at = (at + 1) & table->mask;
    return at;
}

static inline void
count_in(Windows *table, uint64_t hash)
{
    struct Slot *slot = &table->slots[slot_of(table, hash)];
    slot->hash = hash;
    slot->count++;
}

Windows *
windows_new(const uint32_t *chars, size_t length)
{
    Windows *set = windows_for(length / WINDOW);
    for (size_t at = 0; set && at + WINDOW <= length; at += WINDOW)
        count_in(set, hash_window(chars + at, WINDOW));
    return set;
}

static size_t
append_trimmed(uint32_t *out, size_t used, const uint32_t *from, const uint32_t *to)
{
    while (from < to && *from == ' ')
        from++;
    while (from < to && to[-1] == ' ')
        to--;
    if (from < to && used)
        out[used++] = BETWEEN;
    memcpy(out + used, from, (size_t)(to - from) * 4);
    return used + (size_t)(to - from);
}

size_t
without_windows(const Windows *set, const uint32_t *chars, size_t length, uint32_t *out)
{
    size_t covered = 0, used = 0;
    uint64_t weight = weight_of_first(WINDOW), hash = length < WINDOW ? 0 : hash_window(chars, WINDOW);
    for (size_t at = 0; at + WINDOW <= length; at++) {
        if (set->slots[slot_of(set, hash)].count) {
            if (at > covered)
                used = append_trimmed(out, used, chars + covered, chars + at);
            covered = at + WINDOW;
        }
        if (at + WINDOW < length)
            hash = rolled(hash, chars + at, WINDOW, weight);
    }
    if (!covered)
        return length;
    used = append_trimmed(out, used, chars + covered, chars + length);
    return used < GRAM ? 0 : used;
}

/* One of the pieces by which a text is looked up. */
typedef struct {
    uint64_t hash;
    uint32_t key, start;
} Anchor;

typedef struct {
    double near; /* 0 for whole texts */
    size_t count, shortest, window, mask;
    uint64_t weight;
    uint32_t *chars;
    size_t *starts; /* of each text in `chars`, and of the end */
    Anchor *anchors; /* by bucket */
    uint32_t *offsets;
    uint64_t *sieve; /* a word for each bucket, few enough to stay in the cache */
} Finder;

static inline uint64_t
sieve_bits(uint64_t hash)
{
    return (uint64_t)1 << (hash >> 58) | (uint64_t)1 << (hash >> 26 & 63);
}

static inline size_t
piece_count(const Finder *finder, size_t length)
{
    return length < GRAM ? 0 : (length + finder->window - 1) / finder->window;
}

static inline size_t
piece_start(const Finder *finder, size_t length, size_t piece)
{
    size_t start = piece * finder->window, last = length - finder->window;
    return start < last ? start : last;
}

static inline size_t
pieces_needed(const Finder *finder, size_t length)
{
    return finder->near ? 1 + piece_count(finder, length) / 8 : 1;
}

static inline double
least_share(const Finder *finder)
{
    return 2 * finder->near / (1 + finder->near);
}

/* Lists each text's rarest pieces in `anchors`, and returns how many there are in all. */
static size_t
choose_anchors(const Finder *finder, Windows *table, uint64_t *ranks, Anchor *anchors)
{
    size_t total = 0;
    for (int choosing = 0; choosing < 2; choosing++)
        for (size_t key = 0; key < finder->count; key++) {
            const uint32_t *chars = finder->chars + finder->starts[key];
            size_t length = finder->starts[key + 1] - finder->starts[key], distinct = 0;
            for (size_t piece = 0; piece < piece_count(finder, length); piece++) {
                size_t start = piece_start(finder, length, piece);
                uint64_t hash = hash_window(chars + start, finder->window);
                struct Slot *slot = &table->slots[slot_of(table, hash)];
                if (!choosing)
                    count_in(table, hash);
                else if (slot->last_text != key + 1) {
                    slot->last_text = (uint32_t)key + 1;
                    ranks[distinct++] = (uint64_t)slot->count << 32 | start;
                }
            }
            qsort(ranks, distinct, 8, ascending);
            size_t kept = pieces_needed(finder, length);
            kept += finder->near ? (size_t)((1 - least_share(finder)) * length / 3) + 1 : 0;
            for (size_t i = 0; i < kept && i < distinct; i++) {
                uint32_t start = (uint32_t)ranks[i];
                anchors[total++] =
                    (Anchor){hash_window(chars + start, finder->window), (uint32_t)key, start};
            }
        }
    return total;
}

static int
post_anchors(Finder *finder, const Anchor *anchors, size_t count)
{
    size_t buckets = 16;
    while (buckets < count / 4)
        buckets *= 2;
    finder->mask = buckets - 1;
    finder->sieve = calloc(buckets, 8);
    finder->offsets = calloc(buckets + 1, 4);
    finder->anchors = calloc(count + 1, sizeof(Anchor));
    if (!finder->sieve || !finder->offsets || !finder->anchors)
        return 0;
    for (size_t i = 0; i < count; i++) {
        finder->sieve[anchors[i].hash >> 32 & finder->mask] |= sieve_bits(anchors[i].hash);
        finder->offsets[anchors[i].hash >> 32 & finder->mask]++;
    }
    for (size_t i = 0; i < buckets; i++)
        finder->offsets[i + 1] += finder->offsets[i];
    for (size_t i = count; i-- > 0;)
        finder->anchors[--finder->offsets[anchors[i].hash >> 32 & finder->mask]] = anchors[i];
    return 1;
}

void *
finder_new(const Text *texts, size_t count, double near)
{
    Finder *finder = calloc(1, sizeof(Finder));
    if (!finder)
        return NULL;
    *finder = (Finder){.near = near, .count = count, .shortest = MAX_LENGTH};
    size_t total = 0, pieces = 0;
    for (size_t key = 0; key < count; key++) {
        total += texts[key].length;
        if (texts[key].length >= GRAM && texts[key].length < finder->shortest)
            finder->shortest = texts[key].length;
    }
    finder->window = finder->shortest < WINDOW ? finder->shortest : WINDOW;
    finder->weight = weight_of_first(finder->window);
    for (size_t key = 0; key < count; key++)
        pieces += piece_count(finder, texts[key].length);
    finder->chars = calloc(total + 1, 4);
    finder->starts = calloc(count + 1, sizeof(size_t));
    Windows *table = windows_for(pieces);
    uint64_t *ranks = malloc((pieces + 1) * 8);
    Anchor *anchors = malloc((pieces + 1) * sizeof(Anchor));
    Wide wide = {0};
    int ok = finder->chars && finder->starts && table && ranks && anchors && count < UINT32_MAX
             && pieces < UINT32_MAX;
    for (size_t key = 0; ok && key < count && (ok = widen(&wide, texts[key])); key++) {
        memcpy(finder->chars + finder->starts[key], wide.chars, texts[key].length * 4);
        finder->starts[key + 1] = finder->starts[key] + texts[key].length;
    }
    ok = ok && post_anchors(finder, anchors, choose_anchors(finder, table, ranks, anchors));
    free(wide.chars);
    free(table);
    free(ranks);
    free(anchors);
    if (!ok)
        finder_free(finder);
    return ok ? finder : NULL;
}

void
finder_free(void *given)
{
    Finder *finder = given;
    if (!finder)
        return;
    free(finder->chars);
    free(finder->starts);
    free(finder->anchors);
    free(finder->offsets);
    free(finder->sieve);
    free(finder);
}

/* How many of the set's grams stand in these characters. */
static uint32_t
grams_among(Grams *set, const uint32_t *chars, size_t length)
{
    uint32_t common = 0;
    memset(set->marks, 0, set->size);
    for (size_t at = 0; at + GRAM <= length; at++) {
        uint32_t item = *grams_slot(set, chars + at, hash_gram(chars + at));
        if (item) {
            common += !set->marks[item - 1];
            set->marks[item - 1] = 1;
        }
    }
    return common;
}

/* What is known of a text in the present document. */
typedef struct {
    uint32_t row; /* plus one */
    int32_t tried;
    uint32_t seen;
    enum { UNTRIED, TRIED, SETTLED } state;
} Trail;

/* 1 if the text, lightly edited, stands near `start`; 0 if not; -1 if memory ran out. */
static int
stands_edited(const Finder *finder, const uint32_t *text, size_t length, const Wide *document,
              ptrdiff_t start, Trail *trail, Grams *sets, size_t *work)
{
    ptrdiff_t slack = (ptrdiff_t)((1 - finder->near) * length);
    if (++trail->seen < pieces_needed(finder, length)
        || (trail->state == TRIED && 2 * llabs(start - trail->tried) <= slack))
        return 0;
    trail->state = TRIED;
    trail->tried = (int32_t)start;
    size_t from = start > slack ? (size_t)(start - slack) : 0, to = start + length + slack;
    to = to < document->length ? to : document->length;
    *work += 3 * length;
    if (!grams_collect(&sets[0], text, length, MAX_LENGTH))
        return -1;
    double size = sets[0].size;
    if (grams_among(&sets[0], document->chars + from, to - from) / size < least_share(finder))
        return 0;
    trail->state = SETTLED;
    size_t most = (size_t)fmin(size / finder->near + 1, MAX_LENGTH);
    if (!grams_collect(&sets[1], document->chars, document->length, most))
        return -1;
    double common = sets[1].size > most ? 0 : grams_among(&sets[1], text, length);
    return common / (size + sets[1].size - common) < finder->near;
}

/* Lists the windows from `first` to `end` that pass the sieve. It has no branch on the data, so
   that many looks into the sieve are under way at once. */
static size_t
sift(const Finder *finder, const uint32_t *chars, size_t first, size_t end, uint32_t *restrict passed)
{
    const size_t window = finder->window, mask = finder->mask;
    const uint64_t *sieve = finder->sieve, weight = finder->weight;
    uint64_t hash = hash_window(chars + first, window);
    size_t count = 0;
    for (size_t at = first;; hash = rolled(hash, chars + at++, window, weight)) {
        uint64_t word = sieve[hash >> 32 & mask];
        passed[count] = (uint32_t)at;
        count += word >> (hash >> 58) & word >> (hash >> 26 & 63) & 1;
        if (at + 1 == end)
            return count;
    }
}

typedef struct {
    Trail *trails;
    Grams sets[2];
    Wide document;
    size_t row, work;
    Hits *hits;
} Visit;

/* Tries each text that has the document's window `at` as an anchor. */
static int
try_anchors(const Finder *finder, Visit *visit, size_t at)
{
    const uint32_t *chars = visit->document.chars;
    uint64_t hash = hash_window(chars + at, finder->window);
    size_t bucket = hash >> 32 & finder->mask, size = visit->document.length;
    for (size_t p = finder->offsets[bucket]; p < finder->offsets[bucket + 1]; p++, visit->work++) {
        Anchor anchor = finder->anchors[p];
        if (anchor.hash != hash)
            continue;
        const uint32_t *text = finder->chars + finder->starts[anchor.key];
        size_t length = finder->starts[anchor.key + 1] - finder->starts[anchor.key];
        if (length >= size)
            continue;
        Trail *trail = &visit->trails[anchor.key];
        if (trail->row != visit->row + 1)
            *trail = (Trail){.row = (uint32_t)visit->row + 1};
        if (trail->state == SETTLED)
            continue;
        ptrdiff_t start = (ptrdiff_t)at - (ptrdiff_t)anchor.start;
        int is_there = finder->near ? stands_edited(finder, text, length, &visit->document, start,
                                                    trail, visit->sets, &visit->work)
                                    : start >= 0 && start + length <= size
                                          && !memcmp(chars + start, text, length * 4);
        if (is_there) {
            trail->state = SETTLED;
            if (is_there < 0 || !add_hit(visit->hits, visit->row, anchor.key, (double)length / size))
                return 0;
        }
    }
    return 1;
}

int
finder_inside(const void *given, const Text *texts, size_t count, size_t *next, size_t limit,
              Hits *hits)
{
    const Finder *finder = given;
    Visit visit = {.trails = calloc(finder->count + 1, sizeof(Trail)), .hits = hits};
    uint32_t passed[BLOCK];
    int ok = visit.trails != NULL;
    for (; ok && *next < count && hits->count < limit && visit.work < WORK; ++*next) {
        visit.row = *next;
        if (texts[*next].length <= finder->shortest || !(ok = widen(&visit.document, texts[*next])))
            continue;
        size_t windows = texts[*next].length - finder->window + 1;
        for (size_t first = 0; ok && first < windows; first += BLOCK) {
            size_t end = first + BLOCK < windows ? first + BLOCK : windows;
            size_t found = sift(finder, visit.document.chars, first, end, passed);
            for (size_t i = 0; ok && i < found; i++)
                ok = try_anchors(finder, &visit, passed[i]);
        }
    }
    grams_free(&visit.sets[0]);
    grams_free(&visit.sets[1]);
    free(visit.document.chars);
    free(visit.trails);
    return ok;
}
