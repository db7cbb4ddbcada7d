/* Each descriptor's nearest word: the one with the greatest x · word - ½ |word|², and the first of any that tie. */
#ifndef PF_FEATURES_NEAREST_H
#define PF_FEATURES_NEAREST_H

#include "../simd/product.h"
#include "../simd/tasks.h"
#include "layout.h"

typedef struct {
    const pf_vocabulary *vocabulary;
    const float *descriptors;
    ptrdiff_t n;
    int32_t *words;
} nearest_job;

/* Descriptors lie in the lanes, so the search for the best word needs no step across a vector. */
static void nearest_task(const void *context, ptrdiff_t panel, int worker)
{
    const nearest_job *job = context;
    const pf_vocabulary *vocabulary = job->vocabulary;
    const int n = lines_in(job->n, panel);
    const float *rows = job->descriptors + panel * PF_SIDE * PF_DESCRIPTOR;
    float x[PF_DESCRIPTOR * PF_SIDE] ALIGNED, block[PF_BLOCK] ALIGNED = {0};
    for (int k = 0; k < PF_DESCRIPTOR; k += PF_SIDE) {
        for (int i = 0; i < n; i++) memcpy(block + i * PF_SIDE, rows + i * PF_DESCRIPTOR + k, PF_SIDE * sizeof(float));
        transpose(x + k * PF_SIDE, block);
    }
    vf best[PF_SIDE / LANES], words[PF_SIDE / LANES] = {0}; /* words holds the bits of integers */
    EACH_VECTOR(j) best[j / LANES] = splat(-INFINITY);
    for (ptrdiff_t first = 0; first < vocabulary->n_words; first += PF_SIDE) {
        const int n_words = lines_in(vocabulary->n_words, first / PF_SIDE);
        const factor w = {vocabulary->blocks + first * PF_DESCRIPTOR, PF_BLOCK};
        lookahead nothing = {0};
        for (int u = 0; u < n_words; u++)
            EACH_VECTOR(j) store(block + u * PF_SIDE + j, splat(vocabulary->biases[first + u]));
        multiply(block, n_words, &w, x, 0, PF_DESCRIPTOR, &nothing);
        for (int u = 0; u < n_words; u++)
            EACH_VECTOR(j) {
                const vf score = load(block + u * PF_SIDE + j);
                const vi word = (int32_t)(first + u) + (vi){0};
                words[j / LANES] = choose(score > best[j / LANES], (vf)word, words[j / LANES]);
                best[j / LANES] = larger(score, best[j / LANES]);
            }
    }
    memcpy(job->words + panel * PF_SIDE, words, n * sizeof(int32_t));
}

static void nearest_words(int32_t *words, const pf_vocabulary *vocabulary, const float *descriptors, ptrdiff_t n,
                          int n_threads)
{
    const nearest_job job = {vocabulary, descriptors, n, words};
    run_tasks(nearest_task, &job, CEIL_DIV(n, PF_SIDE), n_threads);
}

#endif
