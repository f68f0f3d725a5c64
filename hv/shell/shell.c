#include "hv/shell/shell.h"

#include "hv/lib/string.h"

#define SYNOPSIS_SIZE  80
#define SYNOPSIS_WIDTH 26 /* of help's first column */
#define ERROR_SIZE     (2 * SHELL_LINE_MAX)

struct synopsis {
    char chars[SYNOPSIS_SIZE];
};

static struct synopsis synopsis_of(const struct shell_command *command)
{
    struct synopsis synopsis;
    struct text text = text_over(synopsis.chars, sizeof(synopsis.chars));

    print(&text.sink, "%s", command->name);
    if (command->usage)
        print(&text.sink, " %s", command->usage);
    if (command->takes_json)
        print(&text.sink, " [--json]");
    return synopsis;
}

static enum shell_result run_help(struct shell_call *call);

static const struct shell_command help = {
    .name = "help",
    .summary = "list the commands",
    .takes_json = true,
    .run = run_help,
};

/* NULL after the last. */
static const struct shell_command *command_at(const struct shell_client *client, size_t index)
{
    if (index == 0)
        return &help;
    index--;
    if (index < shell_command_count)
        return &shell_commands[index];
    index -= shell_command_count;
    return index < client->command_count ? &client->commands[index] : NULL;
}

static void describe_in_json(struct json *json, const struct shell_command *command)
{
    json_object(json, NULL);
    json_string(json, "name", command->name);
    json_string(json, "usage", synopsis_of(command).chars);
    json_string(json, "summary", command->summary);
    json_end(json);
}

static enum shell_result run_help(struct shell_call *call)
{
    const struct shell_command *command = command_at(call->client, call->step);

    if (!call->json) {
        if (command)
            print(call->out, "%-*s %s\n", SYNOPSIS_WIDTH, synopsis_of(command).chars,
                  command->summary);
    } else if (command) {
        if (call->step == 0)
            json_array(&call->writer, NULL);
        describe_in_json(&call->writer, command);
    } else {
        json_end(&call->writer);
    }
    return command ? SHELL_MORE : SHELL_DONE;
}

static const struct shell_command *find_command(const struct shell_client *client, const char *name)
{
    const struct shell_command *command;

    for (size_t i = 0; (command = command_at(client, i)); i++) {
        if (strcmp(command->name, name) == 0)
            break;
    }
    return command;
}

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

/* Terminates the next word in place. NULL if there is none. */
static const char *take_word(char **rest)
{
    char *word = *rest, *end;

    while (is_blank(*word))
        word++;
    for (end = word; *end && !is_blank(*end);)
        end++;
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return *word ? word : NULL;
}

/* False if there are too many. It reads on even then, since --json decides the error's form. */
static bool split_words(struct shell_call *call)
{
    char *rest = call->words;
    bool fits = true;

    for (const char *word; (word = take_word(&rest));) {
        if (call->argc > 0 && strcmp(word, "--json") == 0)
            call->json = true;
        else if (call->argc < SHELL_MAX_WORDS)
            call->argv[call->argc++] = word;
        else
            fits = false;
    }
    return fits;
}

static bool arguments_fit(const struct shell_call *call)
{
    const struct shell_command *command = call->command;
    unsigned count = call->argc - 1;

    return count >= command->min_arguments && count <= command->max_arguments &&
           (command->takes_json || !call->json);
}

bool shell_begin(struct shell_call *call, const struct shell_client *client, const char *line)
{
    size_t length = strlen(line);

    memset(call, 0, sizeof(*call));
    call->client = client;
    call->out = client->out;
    call->writer = json_over(client->out);
    if (length > SHELL_LINE_MAX) {
        shell_error(call, "the line is longer than %u bytes", SHELL_LINE_MAX);
        return false;
    }
    memcpy(call->words, line, length);

    bool all_words = split_words(call);

    if (call->argc == 0)
        return false;
    call->command = find_command(client, call->argv[0]);
    if (!call->command)
        shell_error(call, "unknown command \"%s\"; help lists the commands", call->argv[0]);
    else if (!all_words || !arguments_fit(call))
        shell_error(call, "usage: %s", synopsis_of(call->command).chars);
    else
        return true;
    return false;
}

enum shell_result shell_step(struct shell_call *call)
{
    enum shell_result result = call->command->run(call);

    call->step++;
    return result;
}

enum shell_result shell_error(struct shell_call *call, const char *format, ...)
{
    char chars[ERROR_SIZE];
    struct text message = text_over(chars, sizeof(chars));
    va_list arguments;

    va_start(arguments, format);
    print_list(&message.sink, format, arguments);
    va_end(arguments);
    if (!call->json) {
        print(call->out, "error: %s\n", chars);
        return SHELL_DONE;
    }
    /* Leave an answer that was begun unclosed, so that nobody takes it for a whole one. */
    if (call->writer.depth > 0)
        print(call->out, "\n");
    call->writer = json_over(call->out);
    json_object(&call->writer, NULL);
    json_string(&call->writer, "error", chars);
    json_end(&call->writer);
    return SHELL_DONE;
}

bool shell_key_pressed(struct shell_call *call)
{
    return call->client->key_pressed && call->client->key_pressed();
}
