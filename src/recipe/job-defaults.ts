/** Agent Lightning's. */
export const JOB_DEFAULTS = { namespace: "default", ttlSeconds: 1200, jobsPerMinute: 100 };
