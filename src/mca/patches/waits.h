#ifndef SMIPC_MCA_PATCHES_WAITS_H
#define SMIPC_MCA_PATCHES_WAITS_H

void smipc_patch_waits(void);
void smipc_restore_waits(void);

#endif
