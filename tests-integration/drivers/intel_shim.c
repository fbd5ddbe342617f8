/* Stands in for Linux's i915 driver, so that Mesa's Intel driver opens a device and compiles.
 * Mesa ships such shims for the other vendors. SHIM_DEVICE is the PCI id, and SHIM_NODE is a large
 * sparse file, which serves as the device's node and as its memory. No work is ever run. */
#define _GNU_SOURCE
#include <errno.h>
#include <i915_drm.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xf86drm.h>

enum { PAGE = 4096, MOST_OBJECTS = 1 << 16 };
#define GIB (1ull << 30)
#define OF(request) _IOC_NR(DRM_IOCTL_##request)

static int pci_id(void) { return strtol(getenv("SHIM_DEVICE"), NULL, 0); }
static int is_discrete(void) { return pci_id() >> 8 == 0x56; }
static int is_gen9(void) { return pci_id() >> 8 == 0x59; }

int drmGetDevice2(int fd, uint32_t flags, drmDevicePtr *found) {
    static char *nodes[DRM_NODE_MAX];
    static drmPciBusInfo bus;
    static drmPciDeviceInfo card = {.vendor_id = 0x8086, .revision_id = 8};
    static drmDevice device = {.nodes = nodes, .available_nodes = 1 << DRM_NODE_RENDER,
                               .bustype = DRM_BUS_PCI, .businfo.pci = &bus, .deviceinfo.pci = &card};
    nodes[DRM_NODE_RENDER] = getenv("SHIM_NODE");
    card.device_id = pci_id();
    *found = &device;
    return 0;
}

int drmGetDevices2(uint32_t flags, drmDevicePtr found[], int room) {
    if (found) drmGetDevice2(-1, flags, found);
    return 1;
}

void drmFreeDevice(drmDevicePtr *device) {}
void drmFreeDevices(drmDevicePtr devices[], int count) {}

/* Each of these fills `into`, if there is one, and gives the size of its answer. */

static int topology(struct drm_i915_query_topology_info *into) {
    int subslices = is_discrete() ? 32 : is_gen9() ? 3 : 6, units = is_gen9() ? 8 : 16;
    int mask_bytes = (subslices + 7) / 8, unit_bytes = subslices * units / 8;
    if (into) {
        *into = (struct drm_i915_query_topology_info){
            .max_slices = 1, .max_subslices = subslices, .max_eus_per_subslice = units,
            .subslice_offset = 1, .subslice_stride = mask_bytes,
            .eu_offset = 1 + mask_bytes, .eu_stride = units / 8};
        into->data[0] = 1;
        for (int i = 0; i < subslices; i++) into->data[1 + i / 8] |= 1 << i % 8;
        memset(into->data + into->eu_offset, 0xff, unit_bytes);
    }
    return sizeof *into + 1 + mask_bytes + unit_bytes;
}

static int memory_regions(struct drm_i915_query_memory_regions *into) {
    int count = is_discrete() ? 2 : 1;
    for (int i = 0; into && i < count; i++) {
        into->num_regions = count;
        into->regions[i] = (struct drm_i915_memory_region_info){
            .region.memory_class = i ? I915_MEMORY_CLASS_DEVICE : I915_MEMORY_CLASS_SYSTEM,
            .probed_size = 16 * GIB, .unallocated_size = 16 * GIB,
            .probed_cpu_visible_size = 16 * GIB, .unallocated_cpu_visible_size = 16 * GIB};
    }
    return sizeof *into + count * sizeof *into->regions;
}

static int engines(struct drm_i915_query_engine_info *into) {
    if (into) into->num_engines = 1; /* All zeros is the first render engine. */
    return sizeof *into + sizeof *into->engines;
}

static void answer(struct drm_i915_query_item *item) {
    void *into = item->length ? (void *)item->data_ptr : NULL;
    switch (item->query_id) {
    case DRM_I915_QUERY_TOPOLOGY_INFO:
    case DRM_I915_QUERY_GEOMETRY_SUBSLICES: item->length = topology(into); break;
    case DRM_I915_QUERY_MEMORY_REGIONS: item->length = memory_regions(into); break;
    case DRM_I915_QUERY_ENGINE_INFO: item->length = engines(into); break;
    default: item->length = -22; /* -EINVAL: an unknown query. */
    }
}

static int parameter(int which) {
    switch (which) {
    case I915_PARAM_MMAP_GTT_VERSION: return 4;
    case I915_PARAM_CS_TIMESTAMP_FREQUENCY: return 12000000;
    case I915_PARAM_PERF_REVISION: return 0;
    default: return 1; /* The others ask whether the kernel can do something. */
    }
}

static uint32_t handles;
static uint64_t places[MOST_OBJECTS], used = PAGE;

static uint32_t new_object(uint64_t size) {
    places[++handles % MOST_OBJECTS] = used;
    used += (size + PAGE - 1) / PAGE * PAGE;
    return handles;
}

int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    union {
        struct drm_version version;
        struct drm_get_cap capability;
        struct drm_syncobj_create sync;
        struct drm_i915_getparam parameter;
        struct drm_i915_gem_create object;
        struct drm_i915_gem_userptr import;
        struct drm_i915_gem_mmap_offset mapping;
        struct drm_i915_gem_context_create context;
        struct drm_i915_gem_context_param setting;
        struct drm_i915_gem_vm_control space;
        struct drm_i915_query query;
    } *it = va_arg(rest, void *);
    va_end(rest);
    if (_IOC_TYPE(request) != DRM_IOCTL_BASE) return syscall(SYS_ioctl, fd, request, it);

    switch (_IOC_NR(request)) {
    case OF(VERSION): {
        char *texts[] = {it->version.name, it->version.date, it->version.desc};
        for (int i = 0; i < 3; i++) if (texts[i]) memcpy(texts[i], "i915", 4);
        it->version.name_len = it->version.date_len = it->version.desc_len = 4;
        break;
    }
    case OF(PRIME_HANDLE_TO_FD): errno = ENOTSUP; return -1; /* Or the driver would close file 0. */
    case OF(GET_CAP): it->capability.value = 1; break;
    case OF(SYNCOBJ_CREATE): it->sync.handle = ++handles; break;
    case OF(I915_GETPARAM): *it->parameter.value = parameter(it->parameter.param); break;
    case OF(I915_GEM_CREATE):
    case OF(I915_GEM_CREATE_EXT): it->object.handle = new_object(it->object.size); break;
    case OF(I915_GEM_USERPTR): it->import.handle = ++handles; break;
    case OF(I915_GEM_MMAP_OFFSET): it->mapping.offset = places[it->mapping.handle % MOST_OBJECTS]; break;
    case OF(I915_GEM_CONTEXT_CREATE): it->context.ctx_id = ++handles; break;
    case OF(I915_GEM_CONTEXT_GETPARAM): it->setting.value = 1ull << 48; break; /* The address space. */
    case OF(I915_GEM_VM_CREATE): it->space.vm_id = ++handles; break;
    case OF(I915_QUERY):
        for (uint32_t i = 0; i < it->query.num_items; i++)
            answer((struct drm_i915_query_item *)it->query.items_ptr + i);
    }
    return 0;
}
