/* Stands in for cuda/ in a build without CUDA, where every buffer is host memory. */
#include "config.h"

#include "gpu/buffer.h"
#include "gpu/copy.h"
#include "gpu/gdrcopy.h"
#include "gpu/gpu.h"
#include "gpu/ipc.h"
#include "gpu/links.h"
#include "gpu/rdma.h"
#include "gpu/stream.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

/* clang-format off */
smipc_gpu_context_t *smipc_gpu_contexts;

bool smipc_supports_cuda(void) { return false; }
bool smipc_has_cuda_context(void) { return false; }
bool smipc_is_device_memory(const void *address) { return false; }
bool smipc_memory_describe(uint64_t address, smipc_gpu_memory_t *memory) { return false; }
void smipc_gpu_start(const smipc_gpu_callbacks_t *callbacks) {}
void smipc_gpu_stop(void) {}
void smipc_gpu_listen(smipc_hook_listener_t *listener) {}
void smipc_gpu_listen_to_frees(void (*listener)(uint64_t address, size_t size)) {}
bool smipc_gpu_hears_frees(void) { return false; }
bool smipc_gpu_may_block(void) { return false; }
bool smipc_gpu_may_have_freed(void) { return false; }
void smipc_user_streams_stop(void) {}
smipc_status_t smipc_memory_classify(uintptr_t lowest, uintptr_t highest, bool is_sparse,
                                     bool *on_device, smipc_gpu_memory_t *memory)
{ return SMIPC_OK; }
void smipc_gpu_forget_layout(smipc_layout_t *layout) {}
void smipc_gpu_unmap(smipc_mapping_t *mapping) {}
void smipc_gpu_revoke(int local_rank, uint64_t allocation) {}
bool smipc_gpu_close_unused(void) { return true; }
uint64_t smipc_gpu_start_range(const char *text) { return 0; }
void smipc_gpu_end_range(uint64_t range) {}

/* The rest are reached only with a device buffer. */
bool smipc_is_in_host_function(void) { abort(); }
int smipc_gpu_progress(uint64_t now) { abort(); }
const char *smipc_gpu_last_error(void) { abort(); }
void smipc_gpu_bind(smipc_buffer_t *buffer) { abort(); }
bool smipc_gpu_push_context(smipc_gpu_context_t *context) { abort(); }
void smipc_gpu_pop_context(void) { abort(); }
void smipc_gpu_begin_foreign_calls(void) { abort(); }
void smipc_gpu_end_foreign_calls(void) { abort(); }
bool smipc_gdrcopy_is_quickest(const smipc_buffer_t *buffer) { abort(); }
bool smipc_rdma_is_one_mapping(const smipc_buffer_t *buffer) { abort(); }
bool smipc_rdma_can_flush(smipc_gpu_context_t *context) { abort(); }
bool smipc_rdma_flush(smipc_gpu_context_t *context) { abort(); }
size_t smipc_gpu_export(const smipc_buffer_t *buffer, int local_rank, smipc_region_t *region)
{ abort(); }
void smipc_gpu_reclaim(void) { abort(); }
void smipc_waiter_before_stream_wait(void *stream) { abort(); }
void smipc_waiter_after_stream_wait(void) { abort(); }
bool smipc_gpu_review_frees(uint64_t now) { abort(); }
bool smipc_gpu_tidy(smipc_program_event_t event) { abort(); }
bool smipc_gpu_is_mapped(const smipc_gpu_context_t *context, int local_rank,
                         const smipc_region_t *region) { abort(); }
smipc_map_result_t smipc_gpu_map(smipc_gpu_context_t *context, int local_rank,
                                 const smipc_region_t *region, smipc_mapping_t *mapping)
{ abort(); }
smipc_answer_t smipc_gpu_share(int local_rank, uint64_t allocation) { abort(); }
void smipc_gpu_take_answer(int local_rank, uint64_t allocation, smipc_answer_t answer) { abort(); }
int smipc_gpu_launch(uint64_t now) { abort(); }
void smipc_gpu_leave_to_cpu(smipc_buffer_t *buffer) { abort(); }
void smipc_waiter_expect(void) { abort(); }
void smipc_waiter_forget(void) { abort(); }
void smipc_waiter_postpone(uint64_t now) { abort(); }
void smipc_waiter_prepare(void) { abort(); }
void smipc_waiter_begin_wait(uint64_t now) { abort(); }
bool smipc_waiter_launch_if_due(uint64_t now) { abort(); }
void smipc_waiter_end_wait(void) { abort(); }
bool smipc_waiter_is_ready(int local_rank, const smipc_shape_t *one, const smipc_shape_t *other,
                           size_t length) { abort(); }
bool smipc_gpu_map_own(smipc_gpu_context_t *context, const smipc_buffer_t *buffer,
                       smipc_mapping_t *mapping) { abort(); }
smipc_chunk_t *smipc_gpu_get_bounce(smipc_gpu_context_t *context, size_t length,
                                    smipc_buffer_t *buffer) { abort(); }
smipc_pinned_t *smipc_pinned_get(const void *gpu_address, size_t size) { abort(); }
void smipc_pinned_put(smipc_pinned_t *block) { abort(); }
uint64_t smipc_gpu_enter(void) { abort(); }
void smipc_gpu_leave(void) { abort(); }
void smipc_gpu_stay(void) { abort(); }
uint64_t smipc_gpu_clock(void) { abort(); }
bool smipc_gpu_is_away(int local_rank, uint64_t nanoseconds) { abort(); }
void smipc_gpu_note_copy(smipc_gpu_context_t *context, int local_rank, bool push) { abort(); }
bool smipc_gpu_is_owned_by(const smipc_gpu_context_t *context, uint64_t gpu, int local_rank)
{ abort(); }
void smipc_gpu_copy_mapped(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                           const smipc_mapping_t *mapping, bool push) { abort(); }
void smipc_gpu_copy_between(smipc_gpu_copy_t *copy, const smipc_mapping_t *from,
                            size_t from_position, const smipc_mapping_t *to, size_t to_position)
{ abort(); }
uint64_t smipc_gpu_reach(smipc_gpu_context_t *context, uint64_t offset) { abort(); }
bool smipc_gpu_upload(smipc_gpu_context_t *context, uint64_t to, const void *from, size_t size)
{ abort(); }
void smipc_gpu_reduce(smipc_gpu_copy_t *copy, smipc_gpu_context_t *context,
                      smipc_reduction_t *reduction, bool stays_on_gpu) { abort(); }
uint64_t smipc_gpu_of(const smipc_gpu_context_t *context) { abort(); }
const smipc_link_summary_t *smipc_gpu_links(const smipc_gpu_context_t *context) { abort(); }
bool smipc_link_prefers_push(smipc_gpu_context_t *context, uint64_t gpu, const smipc_shape_t *from,
                             const smipc_shape_t *to, size_t length) { abort(); }
bool smipc_owner_takes_turns(const smipc_gpu_context_t *context) { abort(); }
bool smipc_view_of(const smipc_buffer_t *buffer, size_t position, smipc_view_t *view) { abort(); }
bool smipc_user_stream_open(void *handle, const smipc_gpu_image_t *image,
                            smipc_user_stream_t *stream) { abort(); }
bool smipc_user_stream_adopt(const smipc_user_stream_t *stream, smipc_buffer_t *buffer) { abort(); }
uint64_t smipc_user_stream_allocate(const smipc_user_stream_t *stream, size_t size, bool on_host)
{ abort(); }
void smipc_user_stream_free(const smipc_user_stream_t *stream, uint64_t memory, bool on_host)
{ abort(); }
bool smipc_user_stream_is_capturing(const smipc_user_stream_t *stream, bool *is_capturing)
{ abort(); }
bool smipc_user_stream_launch(const smipc_user_stream_t *stream, size_t kernel, unsigned blocks,
                              unsigned threads, const void *argument) { abort(); }
bool smipc_user_stream_await(const smipc_user_stream_t *stream, uint64_t word, uint32_t value)
{ abort(); }
bool smipc_user_stream_write(const smipc_user_stream_t *stream, uint64_t word, uint32_t value)
{ abort(); }
bool smipc_user_stream_clear_now(const smipc_user_stream_t *stream, uint64_t word) { abort(); }
void smipc_user_stream_drain(const smipc_user_stream_t *stream) { abort(); }
smipc_capture_mark_t smipc_user_stream_mark(const smipc_user_stream_t *stream) { abort(); }
bool smipc_user_stream_go_back(const smipc_user_stream_t *stream, smipc_capture_mark_t mark)
{ abort(); }
smipc_graph_t *smipc_user_stream_graph(smipc_user_stream_t *stream) { abort(); }
smipc_map_result_t smipc_gpu_borrow(smipc_gpu_context_t *context, int local_rank, uint64_t gpu,
                                    smipc_allocation_key_t key, uint64_t *base) { abort(); }
bool smipc_owner_is_self(const smipc_gpu_context_t *context) { abort(); }
bool smipc_context_is_alive(smipc_gpu_context_t *context) { abort(); }
/* clang-format on */

/* NOLINTEND(misc-unused-parameters) */
