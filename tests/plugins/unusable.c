/* Built three times: as a plugin from a later release, as half of a peer's interface, and as no interface at all. */
#include "rnntlab/plugin.h"

#if defined(FUTURE)
const rnntlab_plugin* rnntlab_plugin_entry(void) {
  static const rnntlab_plugin plugin = {RNNTLAB_PLUGIN_VERSION + 1, 0, NULL};
  return &plugin;
}
#elif defined(PARTIAL)
RNNTLAB_API int compute_rnnt_loss(void) { return 0; }
#else
RNNTLAB_API int something_else(void) { return 0; }
#endif
