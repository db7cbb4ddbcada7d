/* One copy of the algorithms, for the type that kernels.c has chosen. These headers have no include guards. */
#include "rows.h"

#include "atoms.h"
#include "lasso.h"
#include "learn.h"
#include "pursuit.h"

#include "batch.h"

#undef real
#undef vr
#undef TYPED
#undef PRIMITIVE
#undef EPSILON
#undef LARGEST_NORM
