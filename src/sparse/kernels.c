/* Compiled once for each instruction set. Only the table leaves this file.
 *
 * The algorithms are written over a type `real` and its vector `vr`, and are included twice: for floats and for
 * doubles. TYPED gives each copy of a name its own suffix.
 */
#include "kernels.h"

#include <float.h>

#include "../simd/doubles.h"
#include "../simd/tasks.h"

#define real float
#define vr vf
#define TYPED(name) name##_f
#define PRIMITIVE(name) name
#define EPSILON FLT_EPSILON
#define LARGEST_NORM 1e30
#include "typed.h"

#define real double
#define vr vd
#define TYPED(name) name##_d
#define PRIMITIVE(name) name##_doubles
#define EPSILON DBL_EPSILON
#define LARGEST_NORM 1e150
#include "typed.h"

const pf_kernels PF_TABLE = {
    .floats = {pack_f, relate_f, code_f, step_f, accumulate_f, improve_f},
    .doubles = {pack_d, relate_d, code_d, step_d, accumulate_d, improve_d},
};
