// Runs a GGUF model on some tokens in llama.cpp, and saves what it computes as npy files.
//
//     c++ -std=c++17 dump.cpp -lllama -lggml -lggml-base -o dump
//     ./dump MODEL.gguf FOLDER TOKEN...

#include <ggml-backend.h>
#include <llama.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <regex>
#include <string>
#include <vector>

// The steps that llama.cpp gives a name, such as `l_out-3`. Views and masks have longer ones.
static const std::regex WANTED("(?!node_|leaf_|cache_)[A-Za-z]\\w*(-\\d+)?");

struct Dumps {
    std::filesystem::path folder;
    // A name comes twice if a step is followed by another, as `Qcur` is by RoPE.
    std::map<std::string, int> seen;
};

static void save(const std::filesystem::path &file, const ggml_tensor *tensor) {
    std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
    for (int axis = ggml_n_dims(tensor) - 1; axis >= 0; axis--) {
        header += std::to_string(tensor->ne[axis]) + ",";
    }
    header += ")}";
    header.resize(117, ' ');
    std::vector<char> data(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, data.data(), 0, data.size());
    std::ofstream out;
    out.exceptions(std::ios::failbit | std::ios::badbit);
    out.open(file, std::ios::binary);
    out.write("\x93NUMPY\1\0\x76\0", 10) << header << '\n';
    out.write(data.data(), data.size()).flush();
}

// llama.cpp first asks whether we want a tensor, and calls again when it has computed it.
static bool on_step(ggml_tensor *tensor, bool is_asking, void *state) {
    if (is_asking) {
        return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor) &&
               tensor->op != GGML_OP_RESHAPE && std::regex_match(tensor->name, WANTED);
    }
    auto &dumps = *static_cast<Dumps *>(state);
    int times = ++dumps.seen[tensor->name];
    std::string again = times > 1 ? "." + std::to_string(times) : "";
    save(dumps.folder / (tensor->name + again + ".npy"), tensor);
    return true;
}

int main(int count, char **arguments) {
    if (count < 4) {
        std::cerr << "usage: dump MODEL.gguf FOLDER TOKEN...\n";
        return 2;
    }
    llama_log_set([](ggml_log_level level, const char *text, void *) {
        if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
    }, nullptr);
    ggml_backend_load_all();
    auto loading = llama_model_default_params();
    // No device but the CPU. Leave these two lines out to check a GPU.
    ggml_backend_dev_t devices[] = {nullptr};
    loading.devices = devices;
    llama_model *model = llama_model_load_from_file(arguments[1], loading);
    if (!model) return 1;

    Dumps dumps{arguments[2], {}};
    std::filesystem::create_directories(dumps.folder);
    int tokens = count - 3;
    auto settings = llama_context_default_params();
    settings.n_ctx = settings.n_batch = settings.n_ubatch = tokens;
    settings.n_threads = settings.n_threads_batch = 1;
    settings.cb_eval = on_step;
    settings.cb_eval_user_data = &dumps;
    llama_context *context = llama_init_from_model(model, settings);
    if (!context) return 1;

    llama_batch batch = llama_batch_init(tokens, 0, 1);
    for (batch.n_tokens = 0; batch.n_tokens < tokens; batch.n_tokens++) {
        int at = batch.n_tokens;
        batch.token[at] = std::stoi(arguments[3 + at]);
        batch.pos[at] = at;
        batch.n_seq_id[at] = 1;
        batch.seq_id[at][0] = 0;
        batch.logits[at] = true;
    }
    int status = llama_decode(context, batch);
    llama_batch_free(batch);
    llama_free(context);
    llama_model_free(model);
    return status != 0;
}
