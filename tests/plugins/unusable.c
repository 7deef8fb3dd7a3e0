/* Built three times: as a plugin of version 1, as half of a peer's interface, and as no interface at all. */
#include "rnntlab/export.h"

#if defined(FIRST_VERSION)
RNNTLAB_API int rnntlab_plugin_entry(void) { return 0; }
#elif defined(PARTIAL)
RNNTLAB_API int compute_rnnt_loss(void) { return 0; }
#else
RNNTLAB_API int something_else(void) { return 0; }
#endif
