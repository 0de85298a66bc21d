/* The files of an adapter's PCI functions and of their bus. */
#include "uapi/sysfs/subjects.h"

#include "providers/model.h"
#include "uapi/sysfs/names.h"

#include <sys/sysinfo.h>

#define CPUS_PER_WORD 32

static const struct adapter_model *model_of(const struct sysfs_subject *subject)
{
	return adapter_model_of(subject->device->hca);
}

static uint16_t pci_device_of(const struct sysfs_subject *subject)
{
	return subject->device->identity.function.number ? model_of(subject)->pci_virtual_device
							 : model_of(subject)->pci_device;
}

static void show_virtual_count(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u", subject->device->identity.function.virtual_count);
}

static void show_most_functions(UNUSED const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%d", MACHINE_MAX_PORTS - 1);
}

static void show_virtual_device(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%x", model_of(subject)->pci_virtual_device);
}

static void show_pci_vendor(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "0x%04x", model_of(subject)->pci_vendor);
}

static void show_pci_device(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "0x%04x", pci_device_of(subject));
}

static void show_pci_revision(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "0x%02x", model_of(subject)->pci_revision);
}

static void show_pci_class(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "0x%06x", model_of(subject)->pci_class);
}

static void show_modalias(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	const struct adapter_model *model = model_of(subject);

	sysfs_print(out, "pci:v%08Xd%08Xsv%08Xsd%08Xbc%02Xsc%02Xi00", model->pci_vendor,
		    pci_device_of(subject), model->pci_vendor, model->pci_device,
		    model->pci_class >> 16, model->pci_class >> 8 & 0xff);
}

static void show_pci_event(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	const struct adapter_model *model = model_of(subject);

	sysfs_print(out, "PCI_CLASS=%X\nPCI_ID=%04X:%04X\n", model->pci_class, model->pci_vendor,
		    pci_device_of(subject));
	sysfs_expand(subject, "PCI_SLOT_NAME={slot}", out);
}

/* Every processor is local. The highest word comes first, with only the digits that it needs. */
static void show_cpu_mask(UNUSED const struct sysfs_subject *subject, struct sysfs_text *out)
{
	int last = get_nprocs_conf() - 1;

	sysfs_print(out, "%x", UINT32_MAX >> (CPUS_PER_WORD - 1 - last % CPUS_PER_WORD));
	for (int word = 0; word < last / CPUS_PER_WORD; word++)
		sysfs_print(out, ",ffffffff");
}

static void show_cpu_list(UNUSED const struct sysfs_subject *subject, struct sysfs_text *out)
{
	int last = get_nprocs_conf() - 1;

	sysfs_print(out, "%s%d", last ? "0-" : "", last);
}

const struct sysfs_entry sysfs_bus_entries[] = {
	{ "class/pci_bus/" PCI_BUS, SYSFS_LINK,
	  .text = "../../devices/pci" PCI_BUS "/pci_bus/" PCI_BUS },
	{ "devices/pci" PCI_BUS "/pci_bus/" PCI_BUS "/cpuaffinity", .show = show_cpu_mask },
	{ 0 },
};

const struct sysfs_entry sysfs_pci_entries[] = {
	{ "vendor", .show = show_pci_vendor },
	{ "device", .show = show_pci_device },
	{ "subsystem_vendor", .show = show_pci_vendor },
	{ "subsystem_device", .show = show_pci_device },
	{ "revision", .show = show_pci_revision },
	{ "class", .show = show_pci_class },
	{ "modalias", .show = show_modalias },
	{ "uevent", .show = show_pci_event },
	{ "numa_node", .text = "-1" },
	{ "local_cpus", .show = show_cpu_mask },
	{ "local_cpulist", .show = show_cpu_list },
	{ "subsystem", SYSFS_LINK, .text = "../../../bus/pci" },
	{ 0 },
};

const struct sysfs_entry sysfs_physical_function_entries[] = {
	{ "sriov_numvfs", .show = show_virtual_count },
	{ "sriov_totalvfs", .show = show_most_functions },
	{ "sriov_vf_device", .show = show_virtual_device },
	{ "sriov_offset", .text = "1" },
	{ "sriov_stride", .text = "1" },
	{ 0 },
};
