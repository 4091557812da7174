SELECT window_end, bidder, COUNT(*)
FROM SESSION(TABLE bids PARTITION BY bidder, DESCRIPTOR(at_time), INTERVAL '10' SECOND)
GROUP BY window_start, window_end, bidder;
