"""What `status` and `nodes` show."""

import support
from support.sandbox import SandboxTest, compile_program, wait_for_end

HOLDS_TWO_PDS = """
#include <infiniband/verbs.h>
#include <stdio.h>
int main(void)
{
    struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
    struct ibv_device_attr limits;
    if (ibv_query_device(context, &limits) || !ibv_alloc_pd(context) || !ibv_alloc_pd(context))
        return 1;
    printf("%d %d ready\\n", limits.max_pd, limits.max_qp);
    fflush(stdout);
    return getchar() != EOF;
}
"""


class StatusTest(SandboxTest):
    def resources(self, node):
        return self.query("status")["nodes"][node]["devices"][0]["resources"]

    def test_status_follows_each_nodes_use_against_the_devices_limits(self):
        self.up()
        holder = self.start("run", "--node", "a", compile_program(HOLDS_TWO_PDS, "-libverbs"))
        holder.wait_for_output("ready")
        max_pd, max_qp = map(int, holder.output().split()[:2])
        self.assertEqual(self.resources(0)["pd"]["used"], 0)
        self.assertEqual(self.resources(1)["pd"], {"used": 2, "limit": max_pd})
        self.assertEqual(self.resources(1)["qp"], {"used": 0, "limit": max_qp})
        self.assertLessEqual({"translation_pages", "responder_entries"}, set(self.resources(1)))
        self.assertRegex(self.verbfab("status").check().stdout, rf"(?s)node a,.* pd +2 +{max_pd}\n")
        holder.wait().check()
        support.wait_until(lambda: self.resources(1)["pd"]["used"] == 0, "the PDs' release")

    def test_an_attached_program_holds_the_fabric_after_its_run(self):
        program = compile_program(HOLDS_TWO_PDS, "-libverbs")
        script = 'exec 3<&0; read -r _ < <("$0" <&3)'
        holder = self.start("run", "bash", "-c", script, program)
        support.wait_until(holder.has_ended, "the end of the run")
        status = self.query("status")
        self.assertEqual((status["runs"], status["programs"]), (0, 1))
        holder.wait().check()
        wait_for_end(status["pid"])
        self.assertEqual(self.fabrics(), [])

    def test_nodes_shows_what_programs_see(self):
        self.up()
        seen = self.verbfab("run", "--node", "a", "ibv_devinfo").check().stdout
        default, node = self.query("nodes")["nodes"]
        self.assertEqual((default["name"], node["name"]), ("default", "a"))
        self.assertRegex(seen, rf"node_guid:\s+{node['guid']}\n")
        self.assertNotEqual(node["address"], default["address"])
        row = self.verbfab("nodes").check().stdout.splitlines()[2].split()
        self.assertEqual(row, ["a", node["guid"], node["address"], "rxe0"])

    def test_the_columns_of_nodes_fit_any_device_name(self):
        self.up("--topology", "ring:3", "--device-name", "rocep59s0f0")
        heading, *rows = self.verbfab("nodes").check().stdout.splitlines()
        kinds = {row[heading.index("KIND") :].split()[0] for row in rows}
        self.assertEqual(kinds, {"adapter", "switch"})

    def test_a_node_can_be_picked_by_its_guid(self):
        self.up()
        self.verbfab("run", "--node", "a", "true").check()
        guid = self.query("nodes")["nodes"][1]["guid"]
        result = self.verbfab("run", "--node", guid, "printenv", "VERBFAB_NODE_INDEX")
        self.assertEqual(result.check().stdout, "1\n")


if __name__ == "__main__":
    support.main()
