#include "net/adapter_model.h"

#include "base/clock.h"

/* ib_send_lat between two ConnectX-4 on one EDR cable. */
#define DEFAULT_LATENCY_PS (820 * PS_PER_NS)
#define DEFAULT_DMA_LATENCY_PS (500 * PS_PER_NS)
#define DMA_DOUBLING_BYTES 3072
/* ib_write_bw with one queue pair of a ConnectX-6 on HDR. */
#define DEFAULT_MESSAGE_RATE 5400000
#define MESSAGE_DOUBLING_BYTES 32768
/* This lies above the 98.04% that RoCE's headers leave, and between what EDR and NDR reach. */
#define DEFAULT_PCIE_PER_MILLE 981

struct adapter_model adapter_model_of(const struct network_options *options)
{
	const struct adapter_options *given = &options->adapter;

	if (!options->is_timed)
		return (struct adapter_model){ 0 };
	return (struct adapter_model){
		.latency_ps = given->has_latency ? given->latency_ps : DEFAULT_LATENCY_PS,
		.dma_latency_ps =
			given->has_dma_latency ? given->dma_latency_ps : DEFAULT_DMA_LATENCY_PS,
		.message_ps = PS_PER_NS * NS_PER_S / (given->message_rate ?: DEFAULT_MESSAGE_RATE),
		.pcie_mbps = given->pcie_mbps,
		.is_timed = true,
	};
}

uint64_t adapter_latency_ps(const struct adapter_model *model, uint32_t bytes, bool needs_dma)
{
	const uint64_t dma_ps = needs_dma ? model->dma_latency_ps : 0;

	return model->latency_ps + dma_ps + dma_ps * bytes / DMA_DOUBLING_BYTES;
}

uint64_t adapter_message_ps(const struct adapter_model *model, uint32_t bytes)
{
	return model->message_ps + model->message_ps * bytes / MESSAGE_DOUBLING_BYTES;
}

uint64_t adapter_pcie_ps(const struct adapter_model *model, uint32_t bytes, uint32_t line_mbps)
{
	const uint64_t kbps = model->pcie_mbps ? model->pcie_mbps * UINT64_C(1000)
					       : (uint64_t)line_mbps * DEFAULT_PCIE_PER_MILLE;

	return model->is_timed && kbps ? PS_PER_US * 1000 * 8 * bytes / kbps : 0;
}
