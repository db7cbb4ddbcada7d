/* Compiled once for each instruction set, with PF_ISA as its name. Only the table leaves this file. */
#include "kernels.h"

#include "boltzmann/infer.h"
#include "boltzmann/train.h"
#include "features/describe.h"
#include "features/nearest.h"
#include "features/resize.h"
#include "gated/ensemble.h"
#include "topics/boxes.h"
#include "topics/em.h"

#define PASTE(prefix, name) prefix##name
#define TABLE(name) PASTE(pf_, name)
#define QUOTE(name) #name
#define NAME(name) QUOTE(name)

const pf_kernels TABLE(PF_ISA) = {
    .name = NAME(PF_ISA),
    .has_pairs = HAS_PAIRS,
    .lookup_bits = LOOKUP_BITS,
    .prepare = prepare,
    .seed = seed_rows,
    .clamp = clamp,
    .sweep = sweep,
    .settle = settle,
    .sum_out = sum_out,
    .read = read_layer,
    .train = train,
    .resize = resize,
    .describe = describe,
    .nearest_words = nearest_words,
    .topics = {em_documents, em_terms, count_in_boxes, score_boxes, search_boxes},
    .gated_learn = gated_learn,
    .gated_predict = gated_predict,
    .gated_draw = gated_draw,
};
