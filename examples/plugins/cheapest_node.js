// cheapest_node.py as a gRPC server, built from the .proto alone.
// Usage: npm install && node cheapest_node.js [ADDRESS] [PATH/TO/plugin.proto]

const path = require("node:path");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const [address = "127.0.0.1:50051", proto = path.join(__dirname, "../../protos/pumice/remote/v1/plugin.proto")] =
  process.argv.slice(2);
const { Plugin } = grpc.loadPackageDefinition(loader.loadSync(proto, { defaults: true, enums: String })).pumice.remote.v1;

const MAX_PRICE = "example.com/max-price";
const SESSIONS_KEPT = 8;
const sessions = new Map();

// Every call but the handshake brings what has changed, and only then asks.
const withState = (answer) => ({ request }, done) => {
  const session = sessions.get(request.state.session);
  if (!session) return done({ code: grpc.status.FAILED_PRECONDITION, details: "unknown session" });
  for (const id of request.state.removedNodes) session.prices.delete(id);
  for (const node of request.state.nodes) session.prices.set(node.id, Number(node.labels[session.label] ?? 0));
  done(null, answer(session, request));
};

const server = new grpc.Server();
server.addService(Plugin.service, {
  Handshake({ request }, done) {
    const { label = "example.com/price", weight = 100 } = JSON.parse(request.argumentsJson || "{}");
    sessions.delete(request.replaces);
    sessions.set(request.session, { label, weight, prices: new Map() });
    if (sessions.size > SESSIONS_KEPT) sessions.delete(sessions.keys().next().value);
    done(null, { hooks: ["HOOK_FILTER", "HOOK_SCORE"], treatsAlike: true });
  },

  Judge: withState(({ prices, weight }, { task, nodes }) => {
    const offer = Number(task.annotations[MAX_PRICE] ?? Infinity);
    return {
      refusals: [{ nodes: nodes.filter((id) => prices.get(id) > offer), why: "too expensive" }],
      scores: nodes.map((id) => -weight * prices.get(id)),
      // So pods with the same offer share these answers, until a node is edited.
      reads: { task: [`annotations[${MAX_PRICE}]`], scope: "SCOPE_NODE_SPEC" },
    };
  }),

  Notify: withState(() => ({})),

  Close({ request }, done) {
    sessions.delete(request.session);
    done(null, {});
  },
});

server.bindAsync(address, grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(`Serving on ${address.replace(/:0$/, `:${port}`)}`);
});
