// Sums a vector over all ranks with Gloo's ibverbs transport: gloo_allreduce FOLDER RANK RANKS
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>
#include <iostream>
#include <numeric>

static const int ELEMENTS = 1 << 18, ROUNDS = 10, GID_INDEX = 1;

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;

	const int rank = std::stoi(argv[2]), ranks = std::stoi(argv[3]);
	auto device = gloo::transport::ibverbs::CreateDevice({ "", 1, GID_INDEX });
	auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
	gloo::rendezvous::FileStore store(argv[1]);
	std::vector<int> data(ELEMENTS);
	int wrong = 0;

	context->connectFullMesh(store, device);

	gloo::AllreduceRingChunked<int> allreduce(context, { data.data() }, ELEMENTS);
	gloo::BarrierAllToAll barrier(context);

	for (int round = 0; round < ROUNDS; round++) {
		std::iota(data.begin(), data.end(), rank + round);
		allreduce.run();
		for (int i = 0; i < ELEMENTS; i++)
			wrong += data[i] != ranks * (i + round) + ranks * (ranks - 1) / 2;
	}
	barrier.run();
	std::cout << wrong << " wrong\n";
}
