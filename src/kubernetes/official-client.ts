/** An optional peer, and an ES module. The command's bundle leaves this file out, to be able to import it. */
export const importClient = (): Promise<typeof import("@kubernetes/client-node")> =>
  import("@kubernetes/client-node");
