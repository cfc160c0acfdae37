/* Searches among texts, and what they share. Nothing here calls Python or needs its lock. */

#ifndef CAULK_SEARCH_H
#define CAULK_SEARCH_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)0)
#endif

enum { GRAM = 5, WINDOW = 16, WORK = 200000000 };
#define PADDING 0x110000u
#define MAX_LENGTH 0x1FFFFFFFu
#define ROLL 0x9E3779B97F4A7C15u
/* Bounds lean this far to the safe side; the verdict itself is a plain division. */
#define SLACK 1e-6

/* Code points of 1, 2 or 4 bytes each, as Python stores a string. */
typedef struct {
    const void *data;
    size_t length;
    int width;
} Text;

typedef struct {
    uint32_t row, key;
    double similarity;
} Hit;

typedef struct {
    Hit *items;
    size_t count, capacity;
} Hits;

/* A search goes through `texts` from `*next`, and stops early after the text that brings `hits` to
   `limit` or the work done to about a second's worth. It returns 0 if memory ran out. */
typedef int Search(const void *index, const Text *texts, size_t count, size_t *next, size_t limit,
                   Hits *hits);
/* NULL if memory ran out or the texts are too many. */
typedef void *Build(const Text *texts, size_t count, double threshold);

Build index_new, finder_new;
Search index_near, finder_inside;
void index_free(void *index), finder_free(void *finder);

/* A set of windows, given end to end. `without_windows` writes what they leave of a text to `out`,
   which is as long as the text, and returns its length. */
typedef struct Windows Windows;
Windows *windows_new(const uint32_t *chars, size_t length);
size_t without_windows(const Windows *set, const uint32_t *chars, size_t length, uint32_t *out);

typedef struct {
    const uint32_t *offsets, *sizes;
    const uint16_t *postings;
    size_t buckets, rows, posting_count;
} Segment;

typedef struct {
    const uint32_t *probes, *counts, *needed, *largest;
    size_t probe_count, count;
} Queries;

/* 1 once `found` is filled, 0 if the segment is damaged, and -1 if memory ran out. */
int segment_rows(Segment segment, Queries queries, uint8_t *found);

/* One text at a time, at four bytes a character. A text shorter than a gram is padded to one. */
typedef struct {
    uint32_t *chars;
    size_t length, capacity;
} Wide;

static inline int
widen(Wide *wide, Text text)
{
    size_t length = text.length < GRAM ? GRAM : text.length;
    if (length > MAX_LENGTH)
        return 0;
    if (length > wide->capacity) {
        free(wide->chars);
        wide->chars = malloc((length + 256) * 4);
        if (!(wide->capacity = wide->chars ? length + 256 : 0))
            return 0;
    }
    uint32_t *restrict chars = wide->chars;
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
    wide->length = length;
    return 1;
}

/* The distinct grams of one text, as a hash set. It does not own `chars`. */
typedef struct {
    const uint32_t *chars;
    uint32_t *hashes, *starts, *slots;
    uint8_t *marks; /* one for each gram, for the caller's use */
    size_t capacity;
    uint32_t size, mask;
} Grams;

static inline uint32_t
hash_gram(const uint32_t *gram)
{
    uint64_t a, b;
    memcpy(&a, gram, 8);
    memcpy(&b, gram + 2, 8);
    uint64_t mixed = (a ^ (uint64_t)gram[4] << 11) * ROLL + b * 0xC2B2AE3D27D4EB4Fu;
    return (uint32_t)((mixed ^ mixed >> 29) * 0xD6E8FEB86659FD93u >> 32);
}

static inline void
grams_free(Grams *set)
{
    free(set->hashes);
    free(set->starts);
    free(set->marks);
    free(set->slots);
}

/* The slot that holds `gram`, as its position plus one, or the empty slot where it belongs. */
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

/* Collects a text's grams, and gives up once there are more than `most`. */
static inline int
grams_collect(Grams *shared, const uint32_t *chars, size_t length, size_t most)
{
    size_t room = length < most ? length : most + 1, slots = 64;
    while (slots < room * (room < 256 ? 16 : room < 2048 ? 4 : 2))
        slots *= 2;
    if (slots > shared->capacity) {
        grams_free(shared);
        *shared = (Grams){.hashes = malloc(slots * 2), .starts = malloc(slots * 2),
                          .slots = malloc(slots * 4), .marks = malloc(slots / 2)};
        if (!shared->hashes || !shared->starts || !shared->slots || !shared->marks)
            return 0;
        shared->capacity = slots;
    }
    memset(shared->slots, 0, slots * 4);
    /* A local copy, since the compiler must otherwise reload each field after every store. */
    Grams set = *shared;
    set.chars = chars;
    set.mask = (uint32_t)(slots - 1);
    set.size = 0;
    for (size_t at = 0; at + GRAM <= length && set.size <= most; at++) {
        uint32_t hash = hash_gram(chars + at), *slot = grams_slot(&set, chars + at, hash);
        if (*slot)
            continue;
        set.hashes[set.size] = hash;
        set.starts[set.size] = (uint32_t)at;
        *slot = ++set.size;
    }
    *shared = set;
    return 1;
}

static inline int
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

static inline int
ascending(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

#endif
