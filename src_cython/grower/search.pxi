# Running a batch of searches on the team: building histograms, and scanning them for splits.
#
# Each search has a strip for each tile. A short strip goes to one worker, which builds and scans it
# in one go. A long one is cut by rows, and a second parallel region then merges and scans it, cut
# by runs. Costs are counted in updates of a cell. The job of each task here is a Piece of a strip.
#
# Uses base/common, grower/layout, grower/histogram, grower/schedule, grower/growth, grower/team,
# grower/shards, grower/outputs, grower/columns, grower/choices, grower/queue.

cdef enum:
    ROW_COST = 6  # of fetching a row's statistics and codes, in each tile


cdef void list_tiles(GrowingTree* tree) noexcept nogil:
    cdef const Layout* layout = &tree.fit.layout
    cdef const Run* run
    cdef int64_t t, r
    for t in range(layout.n_tiles):
        for r in range(layout.tiles[t].first_run, layout.tiles[t].stop_run):
            run = layout.runs + r
            if (run.output < 0 or run.output == tree.output) and needs_run(layout, tree.column_mask, run):
                tree.memory.tiles[tree.n_tiles] = layout.tiles + t
                tree.n_tiles += 1
                break


cdef void add_search(GrowingTree* tree, Node* node, Node* sibling) noexcept nogil:
    """The largest stay in front, in the same order on every shard."""
    cdef Search* searches = tree.memory.searches
    cdef int64_t at = tree.n_searches
    check_index(at, 2 * tree.memory.max_batch)
    take_slot(tree, node)
    while at and searches[at - 1].node.totals[COUNT] < node.totals[COUNT]:
        searches[at] = searches[at - 1]
        at -= 1
    searches[at] = Search(node, sibling)
    tree.n_searches += 1


cdef inline double* partial_at(const GrowingTree* tree, int64_t number) noexcept nogil:
    check_index(number, tree.memory.n_partials)
    return tree.memory.partials + number * histogram_size(&tree.fit.layout)


cdef inline int64_t partial_for(const GrowingTree* tree, const Piece* piece) noexcept nogil:
    """The number of the partial histogram that a piece builds, unless it is the first of its strip."""
    return piece - tree.schedule.pieces - piece.item - 1


cdef inline Choice* finding_of(const GrowingTree* tree, const Piece* piece, int which) noexcept nogil:
    # From one piece to the next, neither the stretch nor the part falls. So their sum tells pairs apart.
    cdef int64_t pair = tree.memory.strips[piece.item].stretch + piece.part
    return <Choice*> (tree.memory.findings + (2 * pair + which) * tree.fit.choice_bytes)


cdef void finish_runs(const GrowingTree* tree, const Piece* piece, Worker* scanner) noexcept nogil:
    """Merge the piece's runs. Given a scanner, also subtract and scan each while it is in cache."""
    cdef const Layout* layout = &tree.fit.layout
    cdef const Strip* strip = tree.memory.strips + piece.item
    cdef const Node* node = strip.search.node
    cdef const Run* run
    cdef double middle
    cdef int64_t r, i, before = 0
    for r in range(strip.tile.first_run, strip.tile.stop_run):
        run = layout.runs + r
        middle, before = (before + run.work / 2.) / strip.tile.scan_work, before + run.work
        if not (piece.start <= middle < piece.stop and needs_run(layout, tree.column_mask, run)):
            continue
        for i in range(strip.first_partial, strip.first_partial + strip.n_partials):
            combine(layout, run, node.totals, node.histogram, partial_at(tree, i), 1)
        if scanner == NULL:
            continue
        if strip.search.sibling != NULL:
            combine(layout, run, node.totals, strip.search.sibling.histogram, node.histogram, -1)
        for i in range(2):
            if scanner.scans[i].histogram != NULL:
                scan_run(scanner.scans + i, run, scanner.allowed[i] if restricts_columns(tree) else NULL)


cdef void merge_task(const GrowingTree* tree, const void* job, int _) noexcept nogil:
    finish_runs(tree, <const Piece*> job, NULL)


cdef void scan_task(const GrowingTree* tree, const void* job, int worker) noexcept nogil:
    cdef const Piece* piece = <const Piece*> job
    cdef const Search* search = tree.memory.strips[piece.item].search
    cdef Worker* me = tree.team.workers + worker
    cdef int which
    if me.scanned != search.node:  # otherwise its best so far lets it pass over most runs
        me.scanned = search.node
        start_scan(tree, search.node, me, 0)
        start_scan(tree, search.sibling, me, 1)
    finish_runs(tree, piece, me)
    for which in range(2):
        report_best(tree, me.scans + which, finding_of(tree, piece, which))


cdef void build_task(const GrowingTree* tree, const void* job, int worker) noexcept nogil:
    cdef const Piece* piece = <const Piece*> job
    cdef const Strip* strip = tree.memory.strips + piece.item
    cdef const Node* node = strip.search.node
    cdef const Worker* me = tree.team.workers + worker
    cdef int64_t n = local_rows(tree, node)
    cdef RowRange rows = RowRange(
        tree.memory.rows, segment_of(tree, node, 0), tree.team.size, tree.memory.max_nodes,
        <int64_t> (piece.start * n), <int64_t> (piece.stop * n))
    cdef double* histogram = partial_at(tree, partial_for(tree, piece)) if piece.start else node.histogram
    cdef Accumulator acc = Accumulator(
        &tree.fit.layout, &tree.quantiser, node.totals, me.cells, me.prefix, histogram, tree.column_mask)
    if tree.fit.layout.leaf_width > 1:
        accumulate_outputs(tree, &acc, strip.tile, &rows)
    else:
        accumulate_tile(&acc, strip.tile, &rows)
    if strip.scans_at_once:
        scan_task(tree, piece, worker)


cdef void collect_findings(const GrowingTree* tree, bint at_once) noexcept nogil:
    """From the pieces of the last schedule whose strips were scanned at once, or were not."""
    cdef const Piece* piece
    cdef const Strip* strip
    cdef int64_t p
    for p in range(tree.schedule.n_pieces):
        piece = tree.schedule.pieces + p
        strip = tree.memory.strips + piece.item
        if strip.scans_at_once == at_once:
            keep_better(tree, strip.search.node.best, finding_of(tree, piece, 0))
            if strip.search.sibling != NULL:
                keep_better(tree, strip.search.sibling.best, finding_of(tree, piece, 1))


cdef inline double scan_cost(const GrowingTree* tree, const Tile* tile) noexcept nogil:
    return 2 * tile.scan_work * tree.fit.layout.n_channels


cdef inline double flush_cost(const GrowingTree* tree, const Tile* tile) noexcept nogil:
    """Merging a partial histogram costs about the same."""
    return 4 * tile.n_cells * max(tree.fit.layout.n_classes, tree.fit.layout.leaf_width)


cdef inline int workers_for(const GrowingTree* tree, double cost) noexcept nogil:
    """So little work that it is in doubt lies in cache, where it costs about a quarter as much."""
    return team_for(<int64_t> cost // 4, threads_at_work(tree.team))


cdef inline bint owns_tiles(const GrowingTree* tree) noexcept nogil:
    """Whether each worker can have tiles of its own, whose cells then stay in its cache."""
    return tree.n_tiles >= tree.team.size


cdef double list_strips(GrowingTree* tree) noexcept nogil:
    """Make a chore of building each, with the first worker's tiles first. Returns the cost with scans."""
    cdef const Workspace* memory = tree.memory
    cdef const Tile* tile
    cdef double rows, cost, total = 0
    cdef int64_t group, i, t, n_groups = tree.team.size if owns_tiles(tree) else 1
    tree.n_strips = 0
    for group in range(n_groups):
        for i in range(tree.n_searches):
            rows = likely_rows(tree, memory.searches[i].node) * tree.fit.layout.leaf_width
            for t in range(share(tree.n_tiles, group, n_groups), share(tree.n_tiles, group + 1, n_groups)):
                tile = memory.tiles[t]
                cost = rows * (tile.row_work + ROW_COST) + flush_cost(tree, tile)
                total += cost + scan_cost(tree, tile)
                add_chore(&tree.schedule, tree.n_strips, cost, flush_cost(tree, tile))
                memory.strips[tree.n_strips] = Strip(
                    memory.searches + i, tile, group * tree.n_searches + i, 0, 0, False)
                tree.n_strips += 1
    return total


cdef void deal_strips(GrowingTree* tree, bint may_scan) noexcept nogil:
    """Schedule the building of every search's strips, and decide which are scanned at once."""
    cdef const Workspace* memory = tree.memory
    cdef Schedule* schedule = &tree.schedule
    cdef Strip* strip
    cdef Chore* chore
    cdef double cost, total = list_strips(tree)
    cdef int64_t i, n_workers = workers_for(tree, total)
    # A strip that would keep the others waiting leaves its scan for all to share.
    cdef double longest = 1.25 * total / n_workers + region_cost(n_workers) if may_scan else 0
    for i in range(tree.n_strips):
        strip, chore = memory.strips + i, schedule.chores + i
        cost = scan_cost(tree, strip.tile)
        if chore.cost + cost <= longest:
            strip.scans_at_once, chore.cost, chore.least = True, chore.cost + cost, chore.least + cost
    deal(schedule, n_workers, memory.n_partials, owns_tiles(tree))
    for i in range(schedule.n_pieces):
        if schedule.pieces[i].start:
            strip = memory.strips + schedule.pieces[i].item
            strip.first_partial = partial_for(tree, schedule.pieces + i) - strip.n_partials
            strip.n_partials += 1
            strip.scans_at_once = False


cdef void finish_strips(GrowingTree* tree, bint scanning) noexcept nogil:
    """Merge the strips that were cut. With `scanning`, also scan all that have yet to be."""
    cdef Strip* strip
    cdef double cost, total = 0
    cdef int64_t i
    for i in range(tree.n_strips):
        strip = tree.memory.strips + i
        cost = strip.n_partials * flush_cost(tree, strip.tile) + scanning * scan_cost(tree, strip.tile)
        if cost and not strip.scans_at_once:
            add_chore(&tree.schedule, i, cost, cost / (2 * (strip.tile.stop_run - strip.tile.first_run)))
            total += cost
    deal(&tree.schedule, workers_for(tree, total), INT64_MAX, owns_tiles(tree))
    if scanning:
        run_schedule(tree, scan_task)
    else:
        run_schedule(tree, merge_task)
    for i in range(tree.n_strips):
        tree.memory.strips[i].n_partials = 0


cdef int build_histograms(GrowingTree* tree) noexcept nogil:
    """Start the searches. Returns an Outcome.

    As much as possible is left to `find_splits`, which saves a parallel region. But a histogram is
    made whole here at the root, whose totals come from it, and for a sum over shards.
    """
    cdef bint make_whole = tree.n_nodes == 1 or is_sharded(tree)
    deal_strips(tree, not make_whole)
    run_schedule(tree, build_task)
    collect_findings(tree, True)
    if make_whole:
        finish_strips(tree, False)
    return sum_histograms(tree)


cdef void settle(GrowingTree* tree, Node* node) noexcept nogil:
    if not worth_splitting(tree, node):
        node.best.feature = -1
        release_slot(tree, node)
        return
    cdef double left_rows = left_totals(node.best)[COUNT]
    if max(left_rows, node.totals[COUNT] - left_rows) < tree.fit.rebuilt_rows:
        release_slot(tree, node)


cdef void find_splits(GrowingTree* tree) noexcept nogil:
    """Finish the searches. Only a node with a split to make, and many rows, then keeps its histogram."""
    cdef const Search* searches = tree.memory.searches
    cdef int64_t i
    finish_strips(tree, True)
    collect_findings(tree, False)
    for i in range(tree.n_searches):
        settle(tree, searches[i].node)
        if searches[i].sibling != NULL:
            settle(tree, searches[i].sibling)
    tree.n_searches = 0
