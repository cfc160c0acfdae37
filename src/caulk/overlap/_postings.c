/* The look-up in an index file. The file may be damaged, so nothing in it is trusted as a bound. */

#include "_search.h"

int
segment_rows(Segment segment, Queries queries, uint8_t *found)
{
    /* A row's count is what it has above `base`, which spares clearing them for each query. */
    uint32_t *counts = calloc(1 << 16, 4), base = 0;
    if (!counts)
        return -1;
    int shift = 32, is_sound = segment.buckets > 1 && segment.buckets <= (size_t)1 << 31;
    for (size_t buckets = segment.buckets; buckets > 1; buckets /= 2)
        shift--;
    const uint32_t *probe = queries.probes, *last = queries.probes + queries.probe_count;
    memset(found, 0, segment.rows);
    for (size_t query = 0; is_sound && query < queries.count; query++) {
        uint32_t count = queries.counts[query], enough = base + queries.needed[query];
        if (!(is_sound = count <= (size_t)(last - probe)))
            break;
        for (size_t row = 0; enough == base && row < segment.rows; row++)
            found[row] |= segment.sizes[row] <= queries.largest[query];
        for (uint32_t i = 0; i < count; i++)
            PREFETCH(segment.postings + segment.offsets[probe[i] >> shift]);
        for (const uint32_t *end = probe + count; is_sound && probe < end; probe++) {
            size_t at = segment.offsets[*probe >> shift], stop = segment.offsets[(*probe >> shift) + 1];
            for (is_sound = at <= stop && stop <= segment.posting_count; is_sound && at < stop; at++) {
                uint16_t row = segment.postings[at];
                counts[row] = (counts[row] > base ? counts[row] : base) + 1;
                if (counts[row] == enough && (is_sound = row < segment.rows))
                    found[row] |= segment.sizes[row] <= queries.largest[query];
            }
        }
        base += count;
    }
    free(counts);
    return is_sound;
}
