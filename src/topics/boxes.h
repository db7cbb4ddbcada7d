/* Templates inside boxes: counting the words in each bin, scoring given boxes, and searching for the best.
 *
 * A box is x0, y0, x1, y1. Its score is the weighted sum, over the regions inside it, of the table's entry for the
 * region's word, level and bin. The table holds its bins in reverse, last line and last column first.
 */
#ifndef PF_TOPICS_BOXES_H
#define PF_TOPICS_BOXES_H

#include "../simd/tasks.h"
#include "layout.h"

typedef float topic_group __attribute__((vector_size(4 * PF_TOPIC_GROUP)));

typedef struct {
    const pf_scenes *scenes;
    const pf_template *template;
    const int64_t *images;
    ptrdiff_t n_images, n_boxes;
    const pf_lattice *lattice;
    const float *table, *boxes, *weights;
    float *out, *found;
} box_job;

/* A region's level is its octave, less this, in steps. */
INLINE float level_origin(const pf_template *t, float width, float height)
{
    return t->first_level + 0.5f * log2f(width * height);
}

INLINE int32_t level_of(const pf_template *t, float octave, float origin)
{
    const int32_t level = (int32_t)((octave - origin) * (1 / t->level_step)), last = (int32_t)t->n_levels - 1;
    return MIN(MAX(level, 0), last);
}

/* The region's place among the [level][word] of a table. */
INLINE ptrdiff_t term_of(const pf_template *t, const pf_scenes *s, ptrdiff_t region, float origin)
{
    return level_of(t, s->octaves[region], origin) * t->n_words + s->words[region];
}

INLINE ptrdiff_t term_floats(const pf_template *t) { return t->grid * pf_template_line(t->grid) * PF_TOPIC_GROUP; }

INLINE const float *group_table(const box_job *job, ptrdiff_t first_topic)
{
    const pf_template *t = job->template;
    return job->table + first_topic / PF_TOPIC_GROUP * t->n_levels * t->n_words * term_floats(t);
}

/* A task is one word at one level, for one group of topics. */
static void tabulate_task(const void *context, ptrdiff_t task, int worker)
{
    const box_job *job = context;
    const pf_template t = *job->template;
    const ptrdiff_t g = t.grid, n_terms = t.n_levels * t.n_words, first = task / n_terms * PF_TOPIC_GROUP;
    const ptrdiff_t line = pf_template_line(g);
    for (ptrdiff_t z = first; z < MIN(first + PF_TOPIC_GROUP, t.n_topics); z++) {
        const float *bin = job->table + (z * n_terms + task % n_terms) * g * g;
        float *entry = job->out + task * term_floats(&t) + z - first;
        for (ptrdiff_t v = g - 1; v >= 0; v--)
            for (ptrdiff_t u = g - 1; u >= 0; u--) entry[(v * line + u) * PF_TOPIC_GROUP] = *bin++;
    }
}

static void tabulate(const pf_template *template, const float *ratios, float *table, int n_threads)
{
    const ptrdiff_t n_tasks = CEIL_DIV(template->n_topics, PF_TOPIC_GROUP) * template->n_levels * template->n_words;
    run_tasks(tabulate_task, &(box_job){.template = template, .table = ratios, .out = table}, n_tasks, n_threads);
}

/* Each region is shared among the four bins around it, which smooths the counts. */
static void count_task(const void *context, ptrdiff_t topic, int worker)
{
    const box_job *job = context;
    const pf_template t = *job->template;
    const pf_scenes s = *job->scenes;
    const ptrdiff_t g = t.grid;
    const float side = (float)g;
    float *counts = job->out + topic * t.n_levels * t.n_words * g * g;
    for (ptrdiff_t i = 0; i < job->n_images; i++) {
        const float weight = job->weights[i * t.n_topics + topic], *box = job->boxes + 4 * (i * t.n_topics + topic);
        if (weight == 0) continue;
        const float width = box[2] - box[0], height = box[3] - box[1], origin = level_origin(&t, width, height);
        for (ptrdiff_t r = s.indptr[job->images[i]]; r < s.indptr[job->images[i] + 1]; r++) {
            float u = (s.x[r] - box[0]) * (side / width), v = (s.y[r] - box[1]) * (side / height);
            if (!(u >= 0 && u < side && v >= 0 && v < side)) continue;
            u = MIN(MAX(u - 0.5f, 0), side - 1), v = MIN(MAX(v - 0.5f, 0), side - 1);
            const ptrdiff_t column = (ptrdiff_t)u, line = (ptrdiff_t)v;
            const ptrdiff_t next = column + 1 < g, below = line + 1 < g ? g : 0;
            const float right = u - (float)column, share = weight * s.weights[r];
            const float lower = share * (v - (float)line), upper = share - lower;
            float *bin = counts + (term_of(&t, &s, r, origin) * g + line) * g + column;
            bin[0] += upper * (1 - right), bin[next] += upper * right;
            bin[below] += lower * (1 - right), bin[below + next] += lower * right;
        }
    }
}

static void count_in_boxes(const pf_scenes *scenes, const pf_template *template, const int64_t *images,
                           ptrdiff_t n_images, const float *boxes, const float *weights, float *counts, int n_threads)
{
    const box_job job = {scenes, template, images, n_images, .boxes = boxes, .weights = weights, .out = counts};
    run_tasks(count_task, &job, template->n_topics, n_threads);
}

static void score_task(const void *context, ptrdiff_t task, int worker)
{
    const box_job *job = context;
    const pf_template t = *job->template;
    const pf_scenes s = *job->scenes;
    const ptrdiff_t image = job->images[task / job->n_boxes], last = t.grid - 1, line = pf_template_line(t.grid);
    const float *box = job->boxes + 4 * task, width = box[2] - box[0], height = box[3] - box[1];
    const float origin = level_origin(&t, width, height), side = (float)t.grid;
    for (ptrdiff_t z = 0; z < t.n_topics; z += PF_TOPIC_GROUP) {
        const float *table = group_table(job, z);
        topic_group sum = {0};
        for (ptrdiff_t r = s.indptr[image]; r < s.indptr[image + 1]; r++) {
            const float u = (s.x[r] - box[0]) * (side / width), v = (s.y[r] - box[1]) * (side / height);
            if (!(u >= 0 && u < side && v >= 0 && v < side)) continue;
            const ptrdiff_t bin = (last - (ptrdiff_t)v) * line + last - (ptrdiff_t)u;
            const float *entry = table + term_of(&t, &s, r, origin) * term_floats(&t);
            sum += s.weights[r] * AT(topic_group, entry + bin * PF_TOPIC_GROUP);
        }
        for (ptrdiff_t k = z; k < MIN(z + PF_TOPIC_GROUP, t.n_topics); k++)
            job->out[task * t.n_topics + k] = sum[k - z];
    }
}

static void score_boxes(const pf_scenes *scenes, const pf_template *template, const float *table, const int64_t *images,
                        ptrdiff_t n_images, const float *boxes, ptrdiff_t n_boxes, float *scores, int n_threads)
{
    const box_job job = {scenes, template, images, n_images, n_boxes, .table = table, .boxes = boxes, .out = scores};
    run_tasks(score_task, &job, n_images * n_boxes, n_threads);
}

/* One axis of a search. Steps of 1 / PF_PHASES bin are counted from `start`, and lie evenly about the image's centre.
 * The boxes start at steps first to last, and the image lies within steps PF_PHASES (grid - 1) to `end`. */
typedef struct {
    float start, step;
    ptrdiff_t first, last, end;
} search_axis;

INLINE search_axis axis_of(float image, float box, ptrdiff_t grid, float overhang)
{
    const ptrdiff_t steps = grid * PF_PHASES;
    const float step = box / (float)steps, spare = MAX(image - box, 0) / 2;
    const ptrdiff_t reach = (ptrdiff_t)((spare + overhang * box) / step), centred = steps + (ptrdiff_t)(spare / step);
    const float start = (image - box) / 2 - (float)centred * step;
    return (search_axis){start, step, centred - reach, centred + reach, 2 * centred + PF_PHASES};
}

/* Each region votes, with its word's whole template, for the boxes that hold it. The votes of each phase lie in a plane
 * of their own, where the bins of a line are neighbours. A box then gathers the PF_PHASES² steps of its first bin. */
INLINE void search_shape(const box_job *job, ptrdiff_t task, ptrdiff_t z, float *votes, ptrdiff_t grid)
{
    enum { P = PF_PHASES, G = PF_TOPIC_GROUP, BATCH = 256, AHEAD = 6 };
    const pf_template t = *job->template;
    const pf_scenes s = *job->scenes;
    const pf_lattice *lattice = job->lattice;
    const ptrdiff_t image = job->images[task % job->n_images], shape = task / job->n_images;
    const float width = lattice->shapes[2 * shape], height = lattice->shapes[2 * shape + 1];
    const float origin = level_origin(&t, width, height), *table = group_table(job, z);
    const search_axis x = axis_of(s.sizes[2 * image], width, grid, lattice->overhang);
    const search_axis y = axis_of(s.sizes[2 * image + 1], height, grid, lattice->overhang);
    const ptrdiff_t line = pf_template_line(grid) * G;
    const uint32_t back = (uint32_t)grid - 1;
    const ptrdiff_t pitch = (x.end / P + 2) * G, plane = (y.end / P + 1) * pitch;
    /* Only these lines of a plane are read. A large box can take few places, so most of its votes need not be cast. */
    const int32_t first_line = (int32_t)(y.first / P), last_line = (int32_t)((y.last + P - 1) / P);
    const size_t n_bytes = (size_t)((last_line - first_line + 1) * pitch) * sizeof(float);
    for (ptrdiff_t phase = 0; phase < P * P; phase++) memset(votes + phase * plane + first_line * pitch, 0, n_bytes);

    for (ptrdiff_t first = s.indptr[image], end = s.indptr[image + 1]; first < end; first += BATCH) {
        /* The compiler turns this loop into vectors. A lattice and a table's lines are few enough for 32 bits. */
        const ptrdiff_t n = MIN(end - first, BATCH);
        uint32_t offsets[BATCH], lines[BATCH + AHEAD];
        int32_t n_lines[BATCH];
        for (ptrdiff_t r = 0; r < n; r++) {
            const uint32_t u = (uint32_t)(int32_t)((s.x[first + r] - x.start) * (1 / x.step));
            const uint32_t v = (uint32_t)(int32_t)((s.y[first + r] - y.start) * (1 / y.step));
            const uint32_t top = (uint32_t)MAX((int32_t)(v / P - back), first_line);
            const int32_t term = level_of(&t, s.octaves[first + r], origin) * (int32_t)t.n_words + s.words[first + r];
            offsets[r] = (v % P * P + u % P) * (uint32_t)plane + top * (uint32_t)pitch + (u / P - back) * G;
            lines[r] = (uint32_t)term * (uint32_t)grid + top - (v / P - back);
            n_lines[r] = MIN((int32_t)(v / P), last_line) - (int32_t)top + 1;
        }
        memset(lines + n, 0, AHEAD * sizeof(uint32_t));
        for (ptrdiff_t r = 0; r < n; r++) {
            /* The table outgrows the L2 cache and words come in no order, so fetch a later region's lines now. */
            const float *entry = table + lines[r] * line, *later = table + lines[r + AHEAD] * line;
            const vf weight = splat(s.weights[first + r]);
            float *at = votes + offsets[r];
            for (int32_t i = 0; i < n_lines[r]; i++, at += pitch, entry += line, later += line) {
                for (ptrdiff_t j = 0; j < line; j += 16) __builtin_prefetch(later + j);
                for (ptrdiff_t j = 0; j < line; j += LANES)
                    store(at + j, multiply_add(weight, load(entry + j), load(at + j)));
            }
        }
    }

    typedef int32_t places __attribute__((vector_size(4 * G)));
    topic_group best = (topic_group){0} - INFINITY;
    places where = {0};
    for (size_t v = (size_t)y.first; v <= (size_t)y.last; v++)
        for (size_t u = (size_t)x.first; u <= (size_t)x.last; u++) {
            topic_group sum = {0};
            UNROLL for (size_t i = 0; i < P * P; i++) {
                const size_t a = v + i / P, b = u + i % P;
                sum += AT(topic_group, votes + (a % P * P + b % P) * plane + a / P * pitch + b / P * G);
            }
            const places better = sum > best;
            best = (topic_group)((better & (places)sum) | (~better & (places)best));
            where = (better & (int32_t)(v << 16 | u)) | (~better & where);
        }
    for (ptrdiff_t k = z; k < MIN(z + G, t.n_topics); k++) {
        const ptrdiff_t at = (task % job->n_images * lattice->n_shapes + shape) * t.n_topics + k;
        const float x0 = x.start + (float)(where[k - z] & 0xffff) * x.step;
        const float y0 = y.start + (float)(where[k - z] >> 16) * y.step;
        job->out[at] = best[k - z];
        memcpy(job->found + 4 * at, (float[]){x0, y0, x0 + width, y0 + height}, 4 * sizeof(float));
    }
}

static void search_task(const void *context, ptrdiff_t task, int worker)
{
    const box_job *job = context;
    const ptrdiff_t grid = job->template->grid;
    float *votes = job->lattice->scratch + worker * pf_search_scratch(grid, job->lattice->max_cells);
    for (ptrdiff_t z = 0; z < job->template->n_topics; z += PF_TOPIC_GROUP) {
        if (grid == 6) search_shape(job, task, z, votes, 6);
        else if (grid == 8) search_shape(job, task, z, votes, 8);
        else search_shape(job, task, z, votes, grid);
    }
}

static void search_boxes(const pf_scenes *scenes, const pf_template *template, const float *table,
                         const int64_t *images, ptrdiff_t n_images, const pf_lattice *lattice, float *scores,
                         float *boxes, int n_threads)
{
    const box_job job = {scenes, template, images, n_images, 0, lattice, table, .out = scores, .found = boxes};
    run_tasks(search_task, &job, n_images * lattice->n_shapes, n_threads);
}

#endif
